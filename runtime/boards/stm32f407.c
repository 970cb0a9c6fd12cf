/* The STM32F4 Discovery: an 8 MHz crystal, the report on PA2, and the green LED on PD12. */
#include "stm32_usart2.h"

#define RCC_CR REGISTER(0x40023800u)
#define RCC_PLLCFGR REGISTER(0x40023804u)
#define RCC_CFGR REGISTER(0x40023808u)
#define RCC_AHB1ENR REGISTER(0x40023830u)
#define RCC_APB1ENR REGISTER(0x40023840u)
#define FLASH_ACR REGISTER(0x40023c00u)
#define GPIOA_MODER REGISTER(0x40020000u)
#define GPIOA_AFR REGISTER(0x40020020u)
#define GPIOD_MODER REGISTER(0x40020c00u)
#define GPIOD_BSRR REGISTER(0x40020c18u)

#define RCC_CR_HSEON (1u << 16)
#define RCC_CR_HSERDY (1u << 17)
#define RCC_CR_PLLON (1u << 24)
#define RCC_CR_PLLRDY (1u << 25)
#define RCC_PLLCFGR_PLLM_Pos 0u
#define RCC_PLLCFGR_PLLN_Pos 6u
#define RCC_PLLCFGR_PLLQ_Pos 24u
#define RCC_PLLCFGR_PLLSRC_HSE (1u << 22)
#define RCC_CFGR_SW_PLL 2u
#define RCC_CFGR_SWS (3u << 2)
#define RCC_CFGR_SWS_PLL (2u << 2)
#define RCC_CFGR_PPRE1_DIV4 (5u << 10)
#define RCC_CFGR_PPRE2_DIV2 (4u << 13)
#define RCC_AHB1ENR_GPIOAEN (1u << 0)
#define RCC_AHB1ENR_GPIODEN (1u << 3)
#define RCC_APB1ENR_USART2EN (1u << 17)
#define FLASH_ACR_LATENCY_5WS 5u
#define FLASH_ACR_PRFTEN (1u << 8)
#define FLASH_ACR_ICEN (1u << 9)
#define FLASH_ACR_DCEN (1u << 10)
#define GPIO_MODER_MODER2_1 (2u << 4)
#define GPIO_MODER_MODER12_0 (1u << 24)
#define GPIO_AFRL_AFSEL2_Pos 8u
#define GPIO_BSRR_BS12 (1u << 12)
#define GPIO_BSRR_BR12 (1u << 28)

static int start_pll(void)
{
    const uint32_t access = FLASH_ACR_LATENCY_5WS | FLASH_ACR_PRFTEN | FLASH_ACR_ICEN | FLASH_ACR_DCEN;
    RCC_CR |= RCC_CR_HSEON;
    if (!becomes(&RCC_CR, RCC_CR_HSERDY, RCC_CR_HSERDY)) {
        return 0;
    }
    /* The PLL gives 8 MHz / 8 * 336 / 2 = 168 MHz. The register's top four bits are reserved. */
    RCC_PLLCFGR = (RCC_PLLCFGR & 0xf0000000u) | RCC_PLLCFGR_PLLSRC_HSE | 8u << RCC_PLLCFGR_PLLM_Pos |
                  336u << RCC_PLLCFGR_PLLN_Pos | 7u << RCC_PLLCFGR_PLLQ_Pos;
    RCC_CR |= RCC_CR_PLLON;
    if (!becomes(&RCC_CR, RCC_CR_PLLRDY, RCC_CR_PLLRDY)) {
        return 0;
    }
    FLASH_ACR = access;
    (void)becomes(&FLASH_ACR, access, access);
    RCC_CFGR = RCC_CFGR_PPRE1_DIV4 | RCC_CFGR_PPRE2_DIV2;
    RCC_CFGR |= RCC_CFGR_SW_PLL;
    (void)becomes(&RCC_CFGR, RCC_CFGR_SWS, RCC_CFGR_SWS_PLL);
    return 1;
}

uint32_t board_start(void)
{
    const int has_pll = start_pll();
    RCC_AHB1ENR |= RCC_AHB1ENR_GPIOAEN | RCC_AHB1ENR_GPIODEN;
    RCC_APB1ENR |= RCC_APB1ENR_USART2EN;
    (void)RCC_APB1ENR; /* the read delays the first access until the peripheral's clock runs */
    GPIOA_AFR |= 7u << GPIO_AFRL_AFSEL2_Pos;
    GPIOA_MODER |= GPIO_MODER_MODER2_1;
    GPIOD_MODER |= GPIO_MODER_MODER12_0;
    start_usart2(has_pll ? 42000000u : 16000000u);
    return has_pll ? 168000000u : 16000000u;
}

void board_led(int is_on)
{
    GPIOD_BSRR = is_on ? GPIO_BSRR_BS12 : GPIO_BSRR_BR12;
}
