/* The layout of a test image. Kernloom prepends MEMORY and STACK_BYTES, from the board's description. */
ENTRY(reset)

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.srodata*) . = ALIGN(4); } > flash
    /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) *(.eh_frame*) }

    /* The stack is lowest in RAM, so that an overflow faults instead of damaging data. */
    .stack (NOLOAD) : ALIGN(16) { stack_bottom = .; . += STACK_BYTES; stack_top = .; } > ram

    .data : ALIGN(4) { data_start = .; *(.RamFunc*) *(.data*) *(.sdata*) . = ALIGN(4); data_end = .; } > ram AT > flash
    data_load = LOADADDR(.data);
    .bss (NOLOAD) : ALIGN(4) { *(.bss*) *(.sbss*) *(COMMON) . = ALIGN(4); bss_end = .; } > ram AT > ram
}
