/* The fault report and the cycle counter of a RISC-V core in machine mode. */
#include "runtime.h"

uint32_t core_cycles(void);
_Noreturn void report_fault(uint32_t cause, uint32_t pc, uint32_t value);
uint32_t __mulsi3(uint32_t a, uint32_t b);

static uint32_t started_at;

_Noreturn void report_fault(uint32_t cause, uint32_t pc, uint32_t value)
{
    print("\nfault: exception ");
    print_number(cause, 0);
    print(" at pc ");
    print_hex(pc);
    print(", mtval ");
    print_hex(value);
    print("\n");
    conclude(0);
}

_Noreturn void restart(void)
{
    reset();
}

const char *timer_find(void)
{
    return "mcycle";
}

void timer_start(void)
{
    started_at = core_cycles();
}

uint32_t timer_read(void)
{
    return core_cycles() - started_at;
}

/* Compilers call this to index the harness's tables, and no library is linked. */
uint32_t __mulsi3(uint32_t a, uint32_t b)
{
    uint32_t product = 0;
    for (; b; a <<= 1, b >>= 1) {
        product += a & (0 - (b & 1));
    }
    return product;
}
