/* The report on the UART, and the verdict on the LED: steady for a pass, blinking for a failure. */
#include "runtime.h"

#define SCB_AIRCR REGISTER(0xe000ed0cu)
#define SCB_AIRCR_RESET 0x05fa0004u
#define BLINKS 40

void print(const char *text)
{
    for (; *text; text++) {
        if (*text == '\n') {
            board_put('\r');
        }
        board_put(*text);
    }
}

void print_number(uint32_t value, unsigned width)
{
    if (value >= 10) {
        print_number(value / 10, width ? width - 1 : 0);
    }
    while (value < 10 && width-- > 1) {
        board_put(' ');
    }
    board_put((char)('0' + value % 10));
}

void print_hex(uint32_t value)
{
    print("0x");
    for (int shift = 28; shift >= 0; shift -= 4) {
        board_put("0123456789abcdef"[value >> shift & 15]);
    }
}

void print_head(void)
{
    print("\n");
    print(image_name);
    print(", clock ");
    print_number(clock_hz, 0);
    print(" Hz, timer ");
    print(timer_find());
    print("\n");
}

_Noreturn void conclude(int has_passed)
{
    print(has_passed ? "verdict: PASS\n" : "verdict: FAIL\n");
    for (int blink = 0; blink < BLINKS; blink++) {
        board_led(has_passed || blink % 2);
        for (volatile uint32_t wait = clock_hz / 100; wait; wait--) {
        }
    }
    SCB_AIRCR = SCB_AIRCR_RESET;
    for (;;) {
    }
}
