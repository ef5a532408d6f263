; It verifies and compiles. Only the link notices.
define amdgpu_kernel void @made_up(ptr addrspace(1) %out) {
  %value = call i32 @llvm.amdgcn.made.up()
  store i32 %value, ptr addrspace(1) %out
  ret void
}

declare i32 @llvm.amdgcn.made.up()
