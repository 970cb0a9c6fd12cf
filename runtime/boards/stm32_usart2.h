/* USART2, which is the same on the STM32F1 and F4. Names are those of ST's device headers. */
#include "board.h"

#define USART2_SR REGISTER(0x40004400u)
#define USART2_DR REGISTER(0x40004404u)
#define USART2_BRR REGISTER(0x40004408u)
#define USART2_CR1 REGISTER(0x4000440cu)
#define USART_SR_TXE (1u << 7)
#define USART_CR1_TE (1u << 3)
#define USART_CR1_UE (1u << 13)

static void start_usart2(uint32_t bus_hz)
{
    USART2_BRR = (bus_hz + BAUD / 2) / BAUD;
    USART2_CR1 = USART_CR1_UE | USART_CR1_TE;
}

void board_put(char character)
{
    (void)becomes(&USART2_SR, USART_SR_TXE, USART_SR_TXE);
    USART2_DR = (uint8_t)character;
}
