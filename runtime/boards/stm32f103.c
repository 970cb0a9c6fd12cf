/* The Blue Pill: an 8 MHz crystal, the report on PA2, and an LED on PC13 that lights when the pin is low. */
#include "stm32_usart2.h"

#define RCC_CR REGISTER(0x40021000u)
#define RCC_CFGR REGISTER(0x40021004u)
#define RCC_APB2ENR REGISTER(0x40021018u)
#define RCC_APB1ENR REGISTER(0x4002101cu)
#define FLASH_ACR REGISTER(0x40022000u)
#define GPIOA_CRL REGISTER(0x40010800u)
#define GPIOC_CRH REGISTER(0x40011004u)
#define GPIOC_BSRR REGISTER(0x40011010u)

#define RCC_CR_HSEON (1u << 16)
#define RCC_CR_HSERDY (1u << 17)
#define RCC_CR_PLLON (1u << 24)
#define RCC_CR_PLLRDY (1u << 25)
#define RCC_CFGR_SW_PLL 2u
#define RCC_CFGR_SWS (3u << 2)
#define RCC_CFGR_SWS_PLL (2u << 2)
#define RCC_CFGR_PPRE1_DIV2 (4u << 8)
#define RCC_CFGR_PLLSRC (1u << 16)
#define RCC_CFGR_PLLMULL9 (7u << 18)
#define RCC_APB2ENR_IOPAEN (1u << 2)
#define RCC_APB2ENR_IOPCEN (1u << 4)
#define RCC_APB1ENR_USART2EN (1u << 17)
#define FLASH_ACR_LATENCY_1 2u /* bit 1 of the field: two wait states */
#define FLASH_ACR_PRFTBE (1u << 4)
#define GPIO_CRL_MODE2 (3u << 8)
#define GPIO_CRL_CNF2 (3u << 10)
#define GPIO_CRL_CNF2_1 (2u << 10)
#define GPIO_CRH_MODE13_1 (2u << 20)
#define GPIO_CRH_CNF13 (3u << 22)
#define GPIO_BSRR_BS13 (1u << 13)
#define GPIO_BSRR_BR13 (1u << 29)

static int start_pll(void)
{
    RCC_CR |= RCC_CR_HSEON;
    if (!becomes(&RCC_CR, RCC_CR_HSERDY, RCC_CR_HSERDY)) {
        return 0;
    }
    RCC_CFGR = RCC_CFGR_PLLSRC | RCC_CFGR_PLLMULL9;
    RCC_CR |= RCC_CR_PLLON;
    if (!becomes(&RCC_CR, RCC_CR_PLLRDY, RCC_CR_PLLRDY)) {
        return 0;
    }
    FLASH_ACR = FLASH_ACR_PRFTBE | FLASH_ACR_LATENCY_1;
    RCC_CFGR |= RCC_CFGR_PPRE1_DIV2;
    RCC_CFGR |= RCC_CFGR_SW_PLL;
    (void)becomes(&RCC_CFGR, RCC_CFGR_SWS, RCC_CFGR_SWS_PLL);
    return 1;
}

uint32_t board_start(void)
{
    const int has_pll = start_pll();
    RCC_APB2ENR |= RCC_APB2ENR_IOPAEN | RCC_APB2ENR_IOPCEN;
    RCC_APB1ENR |= RCC_APB1ENR_USART2EN;
    (void)RCC_APB1ENR; /* the read delays the first access until the peripheral's clock runs */
    GPIOA_CRL = (GPIOA_CRL & ~GPIO_CRL_CNF2) | GPIO_CRL_CNF2_1 | GPIO_CRL_MODE2;
    GPIOC_CRH = (GPIOC_CRH & ~GPIO_CRH_CNF13) | GPIO_CRH_MODE13_1;
    start_usart2(has_pll ? 36000000u : 8000000u);
    return has_pll ? 72000000u : 8000000u;
}

void board_led(int is_on)
{
    GPIOC_BSRR = is_on ? GPIO_BSRR_BR13 : GPIO_BSRR_BS13;
}
