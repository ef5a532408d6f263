//! What does not fit in an op, of a type that only the op's handler knows.

use std::any::{Any, TypeId};

/// The type comes first, so that it can be checked without a call through the vtable.
#[repr(C)]
struct Tagged<T: ?Sized> {
    type_id: TypeId,
    value: T,
}

/// A boxed value of any type. Unlike a `Box<dyn Any>`, it is quick enough to unbox in every memory access.
pub(crate) struct Detail(Box<Tagged<dyn Any + Send + Sync>>);

impl Detail {
    pub fn new<T: Any + Send + Sync>(value: T) -> Self {
        Self(Box::new(Tagged { type_id: TypeId::of::<T>(), value }))
    }

    #[inline(always)]
    pub fn get<T: Any>(&self) -> Option<&T> {
        if self.0.type_id != TypeId::of::<T>() {
            return None;
        }
        let tagged = std::ptr::from_ref(&*self.0).cast::<Tagged<T>>();
        // SAFETY: `new` made a `Tagged` of the type that it recorded, and that is `T`.
        Some(unsafe { &(*tagged).value })
    }
}
