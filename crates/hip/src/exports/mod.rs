//! HIP's symbols, each with the version that AMD's library gives it.

/// `handler => name@version ...;` exports each name at `hip_<version>`.
///
/// The compiler's own version script would leave a `#[no_mangle]` function unversioned, so each name is a jump in
/// assembly with a `.symver`.
macro_rules! exports {
    (hidden $($rest:tt)*) => { exports!(@each "@" $($rest)*); };
    (@each $at:literal $($handler:expr => $($name:ident @ $version:literal)+;)*) => {$($(
        #[allow(non_snake_case)]
        mod $name {
            use super::*;

            struct This;

            impl crate::boundary::Export for This {
                const NAME: &'static str = stringify!($name);
            }

            static ENTRY: crate::boundary::Entry = crate::boundary::entry::<This, _, _>(&$handler);

            std::arch::global_asm!(
                concat!(".globl jump_", stringify!($name)),
                concat!(".type jump_", stringify!($name), ", @function"),
                concat!("jump_", stringify!($name), ": jmp qword ptr [rip + {entry}]"),
                concat!(".symver jump_", stringify!($name), ", ", stringify!($name), $at, "hip_", $version, ", remove"),
                entry = sym ENTRY,
            );
        }
    )+)*};
    ($($rest:tt)*) => { exports!(@each "@@" $($rest)*); };
}

mod supported;
mod unsupported;
