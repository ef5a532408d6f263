; compile: --pass link
; A name that no input defines is an error where it is used.
.include "kernel.inc"
begin
    s_call_b64 s[30:31], helpre ; error: did you mean `helper`
end
helper: s_setpc_b64 s[30:31]
