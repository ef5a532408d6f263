; run: --pass verify --memory-analysis-after verify --memory-analysis-dump live-range,memory-pressure --memory-analysis-mem-types vgpr,lds
; Ranges are in slots: one at the start of each block, and one after each instruction.
.include "kernel.inc"
begin
    .vreg x, y
    global_load_dword %x, %at, %out
    v_mul_f32 %x, %x, %x
    global_load_dword %y, %at, %out offset:512
    v_add_f32 %x, %x, %y
    global_store_dword %at, %x, %out
end 64
; expect:
; ; memory of k after verify
; vgpr v0: 0..3, from kernel.inc:7:1
; vgpr %at: 3..8, from kernel.inc:20:5
; vgpr %x: 4..8, from memory-analysis.s:6:5
; vgpr %y: 6..7, from memory-analysis.s:8:5
; vgpr: at most 3 live, at memory-analysis.s:8:5; by block: 1 3
; lds: 64 bytes
