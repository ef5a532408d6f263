; Only gfx950 has this instruction, but LLVM 22 also links it for gfx942.
define amdgpu_kernel void @convert(ptr addrspace(1) %out, i32 %packed, float %scale) {
  %pair = call <2 x float> @llvm.amdgcn.cvt.scalef32.pk.f32.fp8(i32 %packed, float %scale, i1 false)
  store <2 x float> %pair, ptr addrspace(1) %out
  ret void
}

declare <2 x float> @llvm.amdgcn.cvt.scalef32.pk.f32.fp8(i32, float, i1 immarg)
