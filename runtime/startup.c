/* The vector table, start-up, and a fault handler that reports. */
#include "runtime.h"

#define SCB_ICSR REGISTER(0xe000ed04u)
#define SCB_CFSR REGISTER(0xe000ed28u)
#define SCB_BFAR REGISTER(0xe000ed38u)

extern uint32_t data_load[], data_start[], data_end[], bss_end[];
uint32_t clock_hz;

_Noreturn void reset(void);

_Noreturn void reset(void)
{
    /* Volatile, so that no compiler calls a C library for these loops. */
    volatile uint32_t *word = data_start;
    for (const uint32_t *initial = data_load; word < data_end; initial++) {
        *word++ = *initial;
    }
    while (word < bss_end) {
        *word++ = 0;
    }
    clock_hz = board_start();
    board_led(0);
    print_head();
    conclude(run_rows());
}

/* The core leaves its frame on the stack, just where a function's fifth and later arguments would be. */
static void report_fault(uint32_t r0, uint32_t r1, uint32_t r2, uint32_t r3, uint32_t old_r0, uint32_t old_r1,
                         uint32_t old_r2, uint32_t old_r3, uint32_t old_r12, uint32_t old_lr, uint32_t old_pc)
{
    (void)r0, (void)r1, (void)r2, (void)r3, (void)old_r0, (void)old_r1, (void)old_r2, (void)old_r3, (void)old_r12;
    print("\nfault: exception ");
    print_number(SCB_ICSR & 0x1ffu, 0);
    print(" at pc ");
    print_hex(old_pc);
    print(", lr ");
    print_hex(old_lr);
    print(", CFSR ");
    print_hex(SCB_CFSR);
    print(", BFAR ");
    print_hex(SCB_BFAR);
    print("\n");
    conclude(0);
}

#define FAULT (void (*)(void))report_fault

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} vectors = {stack_top, {reset, FAULT, FAULT, FAULT, FAULT, FAULT, 0, 0, 0, 0, FAULT, FAULT, 0, FAULT, FAULT}};
