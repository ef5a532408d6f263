//! Whole files: a code object, or a fat binary.

use wavetank_isa::Target;
use wavetank_object::{CodeObject, bundle, code_objects, is_bundle, select};

use crate::{Error, Options, PAIRS, Translation, translate};

/// Translates a code object, or one in a fat binary: that of `guest`, or else of the newest GPU that `host` can stand in
/// for. The result is a file of the same kind. A fat binary keeps its code for GPUs other than the host.
pub fn translate_file(
    name: &str,
    file: &[u8],
    guest: Option<Target>,
    host: Target,
    options: Options,
) -> Result<Translation, Error> {
    let named = |cause: wavetank_object::Error| Error::new(format_args!("{name}: {cause}"));
    let files = code_objects(file).map_err(named)?;
    let objects = files.iter().map(|file| CodeObject::parse(file)).collect::<Result<Vec<_>, _>>().map_err(named)?;
    if !is_bundle(file) {
        if CodeObject::parse(file).is_err() {
            return Err(Error::new(format_args!(
                "{name}: a host program has no room for more code; translate it as it loads, with `wavetank run --host`"
            )));
        }
        guest.map(|guest| select(file, guest)).transpose().map_err(named)?;
        return translate(name, file, host, options);
    }
    let guests = PAIRS.iter().filter(|(_, hosts)| hosts.contains(&host)).map(|&(guest, _)| guest);
    let is_there = |&guest: &Target| objects.iter().any(|object| object.machine().runs_on(guest));
    let guest = guest.or(guests.clone().find(is_there)).unwrap_or(PAIRS[0].0);
    crate::check_pair(guest, host)?;
    let mut translation = translate(name, &select(file, guest).map_err(named)?, host, options)?;
    let own = CodeObject::parse(&translation.object).map_err(named)?;
    let replaced = [own.machine().0, host.info().elf_machine];
    let others = objects.into_iter().filter(|object| !replaced.contains(&object.machine().0));
    translation.object = bundle(&others.chain([own]).collect::<Vec<_>>());
    Ok(translation)
}
