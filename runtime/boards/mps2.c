/* Arm's MPS2 as QEMU has it: a fixed clock, and the report on UART0. */
#include "board.h"

#define CLOCK_HZ 25000000u
#define UART_DATA REGISTER(0x40004000u)
#define UART_STATE REGISTER(0x40004004u)
#define UART_CTRL REGISTER(0x40004008u)
#define UART_BAUDDIV REGISTER(0x40004010u)
#define UART_STATE_TX_FULL 1u
#define UART_CTRL_TX_ENABLE 1u
#define FPGAIO_LED REGISTER(0x40028000u)

uint32_t board_start(void)
{
    UART_BAUDDIV = CLOCK_HZ / BAUD;
    UART_CTRL = UART_CTRL_TX_ENABLE;
    return CLOCK_HZ;
}

void board_put(char character)
{
    (void)becomes(&UART_STATE, UART_STATE_TX_FULL, 0);
    UART_DATA = (uint8_t)character;
}

void board_led(int is_on)
{
    FPGAIO_LED = is_on != 0;
}
