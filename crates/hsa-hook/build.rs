//! Keeps the library loaded when ROCr closes it, since its exit handler and the capture's thread can outlast that.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-znodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
