//! HIP's argument types.
//!
//! Only C callers make an [`In`] or an [`Out`], and HIP's contract says that each is null or valid for the call.

use std::{
    borrow::Cow,
    ffi::{CStr, c_char},
};

use crate::error::{Code, Result, require};

/// An address in host or device memory.
pub type Address = u64;

/// A stream, event, module, function or context: a number that is looked up, never followed.
pub type Handle = usize;

/// A pointer to what the caller passes in.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(*const T);

/// A pointer to where the caller wants a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Copy for Out<T> {}

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Copy> In<T> {
    /// A pointer that goes out to the caller, in a structure that can also come in.
    pub fn for_caller(pointer: *const T) -> Self {
        Self(pointer)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> Address {
        self.0 as Address
    }

    /// # Safety
    /// By HIP's contract for the call, it points to a `U`.
    pub unsafe fn cast<U>(self) -> In<U> {
        In(self.0.cast())
    }

    pub fn get(self) -> Result<T> {
        // SAFETY: a pointer that is not null has at least one element.
        unsafe { self.at(0) }
    }

    /// # Safety
    /// By HIP's contract for the call, the array has more than `index` elements.
    pub unsafe fn at(self, index: usize) -> Result<T> {
        require(!self.is_null())?;
        // SAFETY: the caller's promise.
        Ok(unsafe { self.0.add(index).read_unaligned() })
    }

    /// # Safety
    /// By HIP's contract for the call, the array has `count` elements.
    pub unsafe fn all(self, count: usize) -> Result<Vec<T>> {
        // SAFETY: the caller's promise.
        (0..count).map(|index| unsafe { self.at(index) }).collect()
    }
}

impl In<u8> {
    /// # Safety
    /// By HIP's contract for the call, there are `length` bytes, and they outlive `'a`.
    pub unsafe fn bytes<'a>(self, length: usize) -> Result<&'a [u8]> {
        require(!self.is_null() && isize::try_from(length).is_ok())?;
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }
}

impl In<c_char> {
    pub fn c_str(&self) -> Result<&CStr> {
        require(!self.is_null())?;
        // SAFETY: HIP's strings end in a zero.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }

    pub fn text(&self) -> Result<Cow<'_, str>> {
        Ok(self.c_str()?.to_string_lossy())
    }
}

impl<T> Out<T> {
    pub const UNWANTED: Self = Self(std::ptr::null_mut());

    /// What the caller has put there, for an argument that goes both ways.
    pub fn get(&self) -> Result<T>
    where
        T: Copy,
    {
        self.as_input().get()
    }

    /// # Safety
    /// By HIP's contract for the call, the array has more than `index` elements.
    pub unsafe fn at(self, index: usize) -> Self {
        Self(self.0.wrapping_add(index))
    }

    pub fn as_input(self) -> In<T> {
        In(self.0.cast_const())
    }

    pub fn erased(self) -> AnyOut {
        Out(self.0.cast())
    }

    pub fn set(&self, value: T) -> Result {
        self.check()?;
        self.set_if_wanted(value);
        Ok(())
    }

    /// Fails as [`set`](Self::set) would, so that a call can refuse before it has any effect.
    pub fn check(&self) -> Result {
        require(!self.0.is_null())
    }

    pub fn set_if_wanted(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: see the module's comment.
            unsafe { self.0.write_unaligned(value) }
        }
    }
}

impl Out<c_char> {
    /// Writes as much of `text` as fits in `capacity` bytes, with its closing zero.
    pub fn set_text(&self, text: &str, capacity: i32) -> Result {
        self.check()?;
        let room = usize::try_from(capacity).ok().and_then(|room| room.checked_sub(1)).ok_or(Code::INVALID_VALUE)?;
        for (index, byte) in text.bytes().take(room).chain([0]).enumerate() {
            // SAFETY: the caller's buffer holds `capacity` bytes.
            unsafe { self.0.add(index).write(byte as c_char) }
        }
        Ok(())
    }
}

/// A `void *` result, whose type depends on another argument.
pub type AnyOut = Out<()>;

impl AnyOut {
    pub fn cast<T>(self) -> Out<T> {
        Out(self.0.cast())
    }

    pub fn set_as<T>(self, value: T) -> Result {
        self.cast().set(value)
    }
}

/// `dim3`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dim3(pub [u32; 3]);

/// `hipExtent` and `hipPos`: bytes, rows and slices.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Extent(pub [u64; 3]);

/// `hipPitchedPtr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pitched {
    pub address: Address,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

/// `hipMemLocation`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Location {
    pub kind: u32,
    pub ordinal: i32,
}

impl Location {
    pub const DEVICE: u32 = 1;
    pub const HOST: u32 = 2;
}

/// `hipMemAccessDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AccessDescription {
    pub location: Location,
    /// A `hipMemAccessFlags`.
    pub flags: u32,
}
