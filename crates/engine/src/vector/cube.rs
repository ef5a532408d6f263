//! From a direction to a place on a cube map. Whatever the mode, denormals compare as zero and are copied as they are.

use wavetank_isa::Verb;

use super::recipe::{Denormals, Recipe, rare};
use crate::{
    bits::{flushed, quieted},
    ops::{Emitter, F32Bits},
};

/// Where a direction meets the cube.
struct Place {
    face: f32,
    s: f32,
    t: f32,
    major_axis: f32,
}

fn place(x: f32, y: f32, z: f32) -> Place {
    let [along_x, along_y, along_z] = [x, y, z].map(flushed);
    if along_z.abs() >= along_x.abs() && along_z.abs() >= along_y.abs() {
        let (face, s) = if along_z < 0.0 { (5.0, -x) } else { (4.0, x) };
        Place { face, s, t: -y, major_axis: along_z }
    } else if along_y.abs() >= along_x.abs() {
        let (face, t) = if along_y < 0.0 { (3.0, -z) } else { (2.0, z) };
        Place { face, s: x, t, major_axis: along_y }
    } else {
        let (face, s) = if along_x < 0.0 { (1.0, z) } else { (0.0, -z) };
        Place { face, s, t: -y, major_axis: along_x }
    }
}

pub(super) fn major_axis(x: f32, y: f32, z: f32) -> f32 {
    place(x, y, z).major_axis
}

#[rustfmt::skip]
pub(super) fn recipe(verb: Verb, e: &Emitter) -> Option<Recipe> {
    let recipe = match (verb, e.quiets_nans()) {
        (Verb::Cubeid, _) => rare!(|x: f32, y: f32, z: f32| -> f32 { place(x, y, z).face }),
        (Verb::Cubema, _) => rare!(|x: f32, y: f32, z: f32| -> f32 { 2.0 * major_axis(x, y, z) + 0.0 }),
        (Verb::Cubesc, true) => rare!(|x: f32, y: f32, z: f32| -> F32Bits { F32Bits(quieted(place(x, y, z).s).to_bits()) }),
        (Verb::Cubetc, true) => rare!(|x: f32, y: f32, z: f32| -> F32Bits { F32Bits(quieted(place(x, y, z).t).to_bits()) }),
        (Verb::Cubesc, false) => rare!(|x: f32, y: f32, z: f32| -> F32Bits { F32Bits(place(x, y, z).s.to_bits()) }),
        (Verb::Cubetc, false) => rare!(|x: f32, y: f32, z: f32| -> F32Bits { F32Bits(place(x, y, z).t.to_bits()) }),
        _ => return None,
    };
    Some(recipe.denormals(Denormals::Kept))
}
