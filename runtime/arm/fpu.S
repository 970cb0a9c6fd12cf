/* Turns the FPU on, for kernels that spill to its registers. It is assembly because it needs barriers. */
    .syntax unified
    .thumb
    .section .text.enable_fpu, "ax", %progbits
    .global enable_fpu
    .type enable_fpu, %function
enable_fpu:
    ldr     r0, =0xe000ed88 /* CPACR */
    ldr     r1, =0x00f00000 /* full access to CP10 and CP11 */
    str     r1, [r0]
    dsb
    isb
    bx      lr
    .size enable_fpu, . - enable_fpu
