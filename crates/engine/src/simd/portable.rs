//! The primitives in plain Rust: the definition that the other levels must match.
//!
//! The long ones are kept out of line: inlined in every handler, they would double the time that the engine takes to build.

use std::array::from_fn;

use bytemuck::cast;
use wavetank_num::f16_to_f32;

use super::{DEFAULT_NAN, Simd, gather_by_lane, scatter_by_lane};
use crate::wave::{LANES, Row, lanes_of};

#[derive(Clone, Copy)]
pub(crate) struct Portable([u32; 16]);

const BITS: [u32; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768];

#[inline(always)]
fn mask_where(test: impl Fn(usize) -> bool) -> u16 {
    (0..16).fold(0, |mask, lane| mask | if test(lane) { BITS[lane] } else { 0 }) as u16
}

impl Simd for Portable {
    const QUADS: usize = 1;

    #[inline(always)]
    fn splat(value: u32) -> Self {
        Self([value; 16])
    }

    #[inline(always)]
    fn load(lanes: &[u32; 16]) -> Self {
        Self(*lanes)
    }

    #[inline(always)]
    fn store(self, lanes: &mut [u32; 16]) {
        *lanes = self.0;
    }

    #[inline(never)]
    fn select(self, mask: u16, other: Self) -> Self {
        Self(from_fn(|lane| if u32::from(mask) & BITS[lane] != 0 { self.0[lane] } else { other.0[lane] }))
    }

    #[inline]
    fn add(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane].wrapping_add(other.0[lane])))
    }

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane].wrapping_sub(other.0[lane])))
    }

    #[inline]
    fn xor(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] ^ other.0[lane]))
    }

    #[inline(never)]
    fn and(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane] & other.0[lane]))
    }

    #[inline(never)]
    fn min_bytes(self, other: Self) -> Self {
        let [ours, theirs] = [self.0, other.0].map(cast::<_, [u8; 64]>);
        Self(cast::<[u8; 64], _>(from_fn(|byte| ours[byte].min(theirs[byte]))))
    }

    #[inline(never)]
    fn max(self, other: Self) -> Self {
        Self(from_fn(|lane| self.0[lane].max(other.0[lane])))
    }

    #[inline(never)]
    fn equal(self, other: Self) -> u16 {
        mask_where(|lane| self.0[lane] == other.0[lane])
    }

    #[inline(never)]
    fn at_most(self, other: Self) -> u16 {
        mask_where(|lane| self.0[lane] <= other.0[lane])
    }

    #[inline(never)]
    fn signs(self) -> u16 {
        mask_where(|lane| self.0[lane] >> 31 != 0)
    }

    #[inline]
    fn mul(self, factor: Self) -> Self {
        Self(from_fn(|lane| (f32::from_bits(self.0[lane]) * f32::from_bits(factor.0[lane])).to_bits()))
    }

    #[inline(never)]
    fn fma(self, factor: Self, addend: Self) -> Self {
        let float = |vector: &Self, lane: usize| f32::from_bits(vector.0[lane]);
        Self(from_fn(|lane| float(&self, lane).mul_add(float(&factor, lane), float(&addend, lane)).to_bits()))
    }

    #[inline(never)]
    fn unordered(self, other: Self) -> u16 {
        mask_where(|lane| f32::from_bits(self.0[lane]).is_nan() | f32::from_bits(other.0[lane]).is_nan())
    }

    #[inline]
    fn canonical(self) -> Self {
        Self(self.0.map(|bits| if f32::from_bits(bits).is_nan() { DEFAULT_NAN } else { bits }))
    }

    #[inline(never)]
    fn widen_f16(self) -> [Self; 2] {
        [0, 16].map(|shift| Self(self.0.map(|bits| f16_to_f32(bits >> shift).to_bits())))
    }

    #[inline(never)]
    fn add_halves(self, other: Self) -> Self {
        let [ours, theirs] = [self.0, other.0].map(cast::<_, [u16; 32]>);
        Self(cast::<[u16; 32], _>(from_fn(|half| ours[half].wrapping_add(theirs[half]))))
    }

    #[inline(never)]
    fn dot_bytes(self, signed: Self) -> Self {
        let ours: [u8; 64] = cast(self.0);
        let theirs: [i8; 64] = cast(signed.0);
        let product = |byte: usize| i16::from(ours[byte]) * i16::from(theirs[byte]);
        Self(cast::<[i16; 32], _>(from_fn(|half| product(2 * half).saturating_add(product(2 * half + 1)))))
    }

    #[inline(never)]
    fn halves_summed(self) -> Self {
        Self(self.0.map(|bits| (f32::from(bits as i16) + f32::from((bits >> 16) as i16)).to_bits()))
    }

    #[inline(never)]
    fn look_up_nibbles(self, table: [u8; 16]) -> [Self; 2] {
        let bytes: [u8; 64] = cast(self.0);
        [0, 4].map(|shift| Self(cast(bytes.map(|byte| table[usize::from(byte >> shift & 15)]))))
    }

    #[inline(never)]
    fn pick_from(self, row: &Row) -> Self {
        Self(self.0.map(|lane| row[lane as usize % LANES]))
    }

    #[inline(never)]
    fn pick_from_pair(self, low: Self, high: Self) -> Self {
        Self(self.0.map(|lane| if lane & 16 == 0 { low } else { high }.0[lane as usize % 16]))
    }

    #[inline(never)]
    unsafe fn gather<const N: usize>(base: *const u8, offsets: &[u32; 16]) -> [Self; N] {
        // SAFETY: the caller's promise.
        unsafe { gather_by_lane(base, offsets) }
    }

    #[inline(never)]
    unsafe fn scatter<const N: usize>(data: [Self; N], base: *mut u8, offsets: &[u32; 16], mask: u16) {
        // SAFETY: the caller's promise.
        unsafe { scatter_by_lane(data, base, offsets, mask) }
    }

    #[inline(never)]
    unsafe fn write(self, to: *mut u8, mask: u16) {
        for lane in lanes_of(mask.into()) {
            // SAFETY: the caller's promise.
            unsafe { to.wrapping_add(4 * lane).cast::<u32>().write_unaligned(self.0[lane]) };
        }
    }
}
