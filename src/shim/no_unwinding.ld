/* Leaves out the libraries' tables for unwinding the stack, which are a tenth of berth-shim. It
   catches no exception and cancels no thread, so it would only ever unwind in order to abort. */
SECTIONS {
  /DISCARD/ : { *(EXCLUDE_FILE(*crtbegin* *crtend*) .eh_frame) }
}
INSERT AFTER .text;
