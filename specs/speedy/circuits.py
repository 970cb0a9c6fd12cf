"""SPEEDY's S-box and its inverse as gates. As in the paper, x0 and y0 are the top bits.

They were found by a far longer search than the compiler's, which also favoured circuits with few live values.
"""

from kernloom.spec import *


def circuit(x: list[Word]) -> list[Word]:
    """Computes the S-box in 40 instructions, if and-not and or-not count as one."""
    x5, x4, x3, x2, x1, x0 = x
    t0 = x4 ^ x5
    t1 = x2 | ~t0
    t2 = x3 & ~x5
    t3 = t1 ^ x4
    t4 = (x1 ^ x2) & x3
    t5 = t3 ^ t0
    t6 = t3 ^ x0
    t7 = (t4 ^ t6) ^ x2
    t8 = (t7 & x0) ^ t6
    t9 = t4 | x1
    t10 = x2 | ~t9
    t11 = x1 | x3
    y3 = t8 ^ t7
    t12 = x0 ^ x3
    t13 = t12 & x2
    t14 = t8 & ~t13
    t15 = (t13 & ~t5) ^ t11
    t16 = t12 & x0
    t17 = t15 & x0
    t18 = t16 | t0
    t19 = t18 | t5
    t20 = x2 | ~t5
    t21 = t19 ^ t16
    t22 = t21 | ~t9
    t23 = t21 | t17
    y0 = t2 | ~t22
    t24 = y0 & t18
    t25 = t20 & t16
    y2 = t25 | t14
    y5 = (t17 | ~t5) & t10
    y4 = (((y5 ^ t10) | t20) ^ t23) | t25
    y1 = t24 ^ t15
    return [y5, y4, y3, y2, y1, y0]


def inverse_circuit(x: list[Word]) -> list[Word]:
    """Computes the inverse S-box in 50 instructions."""
    x5, x4, x3, x2, x1, x0 = x
    t0 = x3 ^ x4
    t1 = x3 ^ x5
    t2 = x2 | x5
    t3 = ((t1 & t2) & x0) & ~x4
    t4 = x2 | ~t2
    t5 = t0 | ~t2
    t6 = t3 ^ x1
    t7 = (t5 | ~t6) ^ x0
    t8 = t7 | ~t2
    t9 = t8 ^ x4
    t10 = t9 ^ t4
    t11 = t10 & t9
    t12 = t8 & ~t10
    t13 = x2 ^ x3
    t14 = (t12 | ~t6) ^ t11
    t15 = t14 & (t8 ^ x5)
    t16 = t11 | ~t6
    t17 = x5 & ~t14
    t18 = t17 ^ t16
    t19 = t18 | ~t10
    t20 = t19 ^ t7
    y0 = t19 ^ t12
    t21 = (y0 & t13) ^ x3
    t22 = t20 & ~x4
    t23 = t22 | t21
    t24 = t22 ^ t11
    t25 = x0 | ~t18
    t26 = (t21 ^ y0) ^ t13
    t27 = t15 | t12
    y3 = ((t27 ^ t23) & ~t18) | t24
    y2 = (t27 & t23) ^ t17
    t28 = y3 & t21
    t29 = t26 ^ t15
    t30 = y2 | ~t29
    y1 = (t25 & ~y3) ^ t28
    t31 = t30 ^ t26
    y5 = t31 ^ t29
    y4 = (t20 & ~t18) ^ t31
    return [y5, y4, y3, y2, y1, y0]
