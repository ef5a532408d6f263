//! Gives the shared library hiprtc's soname.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname=libhiprtc.so.7");
    println!("cargo::rerun-if-changed=build.rs");
}
