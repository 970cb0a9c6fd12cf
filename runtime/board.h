/* The functions that a board's source file must define for the test image. */
#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define BAUD 115200u

/* Sets up the clock, the UART and the LED. Returns the clock that the core really runs at, in Hz. */
uint32_t board_start(void);
void board_put(char character);
void board_led(int is_on);

/* Waits until the bits under `mask` equal `value`. Returns 0 on a timeout, since a crystal may be missing. */
static inline int becomes(volatile uint32_t *word, uint32_t mask, uint32_t value)
{
    for (uint32_t tries = 0; tries < 200000u; tries++) {
        if ((*word & mask) == value) {
            return 1;
        }
    }
    return 0;
}

#endif
