/* The layout of a test image. The board's description gives MEMORY and STACK_BYTES before this. */
ENTRY(reset)

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) . = ALIGN(4); } > flash
    /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) }

    /* Lowest in RAM, so that an overflow faults instead of damaging data. */
    .stack (NOLOAD) : ALIGN(8) { stack_bottom = .; . += STACK_BYTES; stack_top = .; } > ram

    .data : ALIGN(4) { data_start = .; *(.RamFunc*) *(.data*) . = ALIGN(4); data_end = .; } > ram AT > flash
    data_load = LOADADDR(.data);
    .bss (NOLOAD) : ALIGN(4) { *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; } > ram AT > ram
}
