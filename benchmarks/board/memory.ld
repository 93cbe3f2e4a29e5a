/* qemu puts each section in its place, so nothing is copied or cleared at the start. */
SECTIONS {
  .text 0 : { KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.*) }
  .ARM.exidx : { *(.ARM.exidx*) }
  .data 0x20000000 : { *(.data .data.* .bss .bss.* COMMON) }
  free_start = ALIGN(8);
  free_end = 0x20400000;
}
