"""An STM32's clock tree, UART, LED and counters, around Unicorn. QEMU has none of these but the UART.

It is written from the reference manuals' register layouts, and counts one cycle for each instruction.
"""

from collections import defaultdict

import unicorn
from unicorn import arm_const

PERIPHERALS, CORE = 0x4000_0000, 0xE000_0000
USART2, CRYSTAL = 0x4000_4400, 8_000_000
RCC = {"stm32f103": (0x4002_1000, 0x4002_1004), "stm32f407": (0x4002_3800, 0x4002_3808)}  # CR and CFGR
LED = {"stm32f103": (0x4001_1010, 1 << 29), "stm32f407": (0x4002_0C18, 1 << 12)}  # BSRR, and what lights it


def field(word, start, width):
    return word >> start & (1 << width) - 1


class MockBoard:
    def __init__(self, name, binary, has_crystal=True, has_dwt=True):
        self.name, self._has_crystal, self._has_dwt = name, has_crystal, has_dwt
        self.registers, self.text, self.led, self._cycles, self._cleared_at = defaultdict(int), "", [], 0, 0
        self.wait_states_at_switch = None
        emulator = self._emulator = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        emulator.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        emulator.mem_map(0x0800_0000, 0x1_0000)
        emulator.mem_map(0x2000_0000, 0x5000)
        emulator.mem_write(0x0800_0000, binary)
        for base in (PERIPHERALS, CORE):
            emulator.mmio_map(base, 0x3_0000, self._read, base, self._write, base)
        emulator.hook_add(unicorn.UC_HOOK_CODE, self._tick)
        emulator.reg_write(arm_const.UC_ARM_REG_SP, int.from_bytes(binary[:4], "little"))
        emulator.emu_start(int.from_bytes(binary[4:8], "little"), 0, timeout=120_000_000)

    def _tick(self, *details):
        self._cycles += 1

    def _read(self, emulator, offset, size, base):
        address, (control, configuration) = base + offset, RCC[self.name]
        value, elapsed = self.registers[address], self._cycles - self._cleared_at
        return {
            control: value | (value & 0x0101_0000) << 1 if self._has_crystal else value,  # ready = enabled
            configuration: value | (value & 3) << 2,
            USART2: 1 << 7,
            CORE + 0x1000: value | (not self._has_dwt) << 25,
            CORE + 0x1004: elapsed if self._has_dwt else 0,
            CORE + 0xE018: -elapsed % (1 << 24),
        }.get(address, value)

    def _write(self, emulator, offset, size, value, base):
        address = base + offset
        self.registers[address] = value
        if address == USART2 + 4:
            self.text += chr(value)
        elif address in (CORE + 0x1004, CORE + 0xE018):
            self._cleared_at = self._cycles
        elif address == RCC[self.name][1] and value & 3 == 2:
            self.wait_states_at_switch = self.registers[0x4002_2000 if self.name == "stm32f103" else 0x4002_3C00] & 7
        elif address == LED[self.name][0]:
            self.led.append(value == LED[self.name][1])
            if "verdict" in self.text:
                emulator.emu_stop()

    def clocks(self):
        """Returns the frequencies of the core and of USART2's bus, from the clock registers that were written."""
        configuration = self.registers[RCC[self.name][1]]
        if self.name == "stm32f103":
            source = CRYSTAL if field(configuration, 16, 1) else CRYSTAL // 2
            core, divider = source * (field(configuration, 18, 4) + 2), field(configuration, 8, 3)
        else:
            pll = self.registers[0x4002_3804]
            source = CRYSTAL if field(pll, 22, 1) else 16_000_000
            core = source // max(field(pll, 0, 6), 1) * field(pll, 6, 9) // (2 + 2 * field(pll, 16, 2))
            divider = field(configuration, 10, 3)
        if configuration & 3 != 2:
            core = 8_000_000 if self.name == "stm32f103" else 16_000_000
        return core, core >> max(divider - 3, 0)

    def baud(self):
        return self.clocks()[1] / self.registers[USART2 + 8]
