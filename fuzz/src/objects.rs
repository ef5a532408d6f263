//! Code objects, fat binaries, and the notes in them.

use std::sync::LazyLock;

use wavetank_backend::lift;
use wavetank_check::statics::Checker;
use wavetank_instrument::{Probe, Request, instrument};
use wavetank_isa::Target;
use wavetank_object::{CodeObject, Error, Image, code_objects, demangle, image_length, select};
use wavetank_translate::{Options, translate};

use crate::{code::compile, files};

/// A device refuses an image that exceeds its memory.
const DEVICE_MEMORY: u64 = 1 << 20;

/// The small code objects of the first tier.
pub fn fixtures() -> Vec<Vec<u8>> {
    let bundled = code_objects(include_bytes!("../../fixtures/small.hipfb")).expect("the fixture is good");
    bundled.into_iter().map(Vec::from).chain(files("fixtures", "hsaco")).collect()
}

fn measure(input: &[u8]) {
    let _ = image_length(|offset, bytes| {
        let found = input.get(offset as usize..).and_then(|rest| rest.get(..bytes.len()));
        found.map(|found| bytes.copy_from_slice(found)).is_some()
    });
}

/// Does what a device does with a module.
fn load(object: &CodeObject<'_>) -> Result<(), Error> {
    object.symbols()?.iter().for_each(|symbol| drop((demangle(&symbol.name), object.source_lines(symbol.address))));
    object.kernels()?.iter().flat_map(|it| it.arguments.iter().flatten()).for_each(|argument| _ = argument.range());
    match object.image_size()? {
        size @ ..DEVICE_MEMORY => object.load(&mut vec![0; size as usize], 0x7f00_0000_0000),
        _ => Ok(()),
    }
}

fn counts() -> Request {
    Request { probe: Probe::Counts, at: Vec::new() }
}

/// A spare byte of the ELF header picks what is done after loading.
pub fn object(input: &[u8]) -> bool {
    measure(input);
    let Ok(object) = CodeObject::parse(input) else { return false };
    let is_loaded = load(&object).is_ok();
    let translated = |host| drop(translate("input", input, host, Options { explain: true }));
    match input[15] % 5 {
        0 => drop(Checker::new(object, "all".parse().expect("it is a choice of checks")).map(|it| it.all())),
        1 => drop(lift("input", &object, None).and_then(compile)),
        2 => translated(Target::Gfx942),
        3 => translated(Target::Gfx1201),
        _ => drop(instrument("input", input, &counts())),
    }
    is_loaded
}

pub fn object_seeds() -> Vec<Vec<u8>> {
    let variants = |object: Vec<u8>| (0..5).map(move |choice| [&object[..15], &[choice], &object[16..]].concat());
    let with_lines = select(include_bytes!("../../fixtures/kernels.hipfb"), Target::Gfx950).map(Vec::from);
    fixtures().into_iter().chain(with_lines).flat_map(variants).collect()
}

pub fn bundle(input: &[u8]) -> bool {
    measure(input);
    let _ = select(input, Target::Gfx942);
    let Ok(images) = code_objects(input) else { return false };
    let objects: Vec<_> = images.iter().flat_map(|image| CodeObject::parse(image)).collect();
    let again = wavetank_object::bundle(&objects);
    code_objects(&again).is_ok() && objects.iter().all(|object| load(object).is_ok())
}

pub fn bundle_seeds() -> Vec<Vec<u8>> {
    files("fixtures", "hipfb")
}

/// An object with each kind of note: the kernels' metadata, a translation's and the probes'.
static ANNOTATED: LazyLock<Image> = LazyLock::new(|| {
    let original = include_bytes!("../../fixtures/small-v5.hsaco");
    let translated = translate("input", original, Target::Gfx942, Options::default()).expect("the fixture is good");
    let probed = instrument("input", &translated.object, &counts()).expect("the fixture is good");
    CodeObject::parse(&probed).and_then(|object| object.image()).expect("we wrote it")
});

/// The first byte picks the note that the rest replaces.
pub fn note(input: &[u8]) -> bool {
    let (mut image, Some((&choice, contents))) = (ANNOTATED.clone(), input.split_first()) else { return false };
    let index = usize::from(choice) % image.notes.len();
    image.notes[index].contents = contents.to_vec();
    let bytes = image.write();
    let object = CodeObject::parse(&bytes).expect("only a note's contents have changed");
    let translation = wavetank_translate::Note::read(&object).inspect(|note| {
        let request =
            wavetank_translate::Request { groups: [3; 3], items: 64, dynamic_lds: 1 << 17, most_backing: 1 << 30 };
        note.iter().for_each(|note| note.kernels.iter().for_each(|kernel| _ = kernel.plan(note, request)));
    });
    let probes = wavetank_instrument::Note::read(&object).inspect(|note| {
        note.iter().for_each(|note| drop((note.counted(1..), note.traced((0..4).map(|site| [u64::MAX, site])))));
    });
    if image.notes[index].is_metadata() {
        let _ = lift("input", &object, None).and_then(compile);
    }
    load(&object).is_ok() && translation.is_ok() && probes.is_ok()
}

pub fn note_seeds() -> Vec<Vec<u8>> {
    (0..).zip(&ANNOTATED.notes).map(|(choice, note)| [&[choice], &note.contents[..]].concat()).collect()
}
