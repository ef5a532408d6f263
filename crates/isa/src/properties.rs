//! Seeded properties over random words and text. They need the tables, to reach every row.

use fastrand::Rng;

use crate::{Encoding, Inst, LineReader, Target, WaveSize, assemble_line, decode, table};

fn machines() -> impl Iterator<Item = (Target, WaveSize, &'static table::Table)> {
    let pairs =
        Target::ALL.into_iter().flat_map(|target| [WaveSize::Wave32, WaveSize::Wave64].map(|wave| (target, wave)));
    pairs.filter_map(|(target, wave)| Some((target, wave, table::table(target, wave)?)))
}

fn rebuild(inst: Inst) -> Inst {
    if let Some([first, second]) = inst.dual() {
        return Inst::pair(rebuild(first), rebuild(second)).unwrap();
    }
    let operands: Vec<_> = inst.operands().collect();
    let fields: Vec<_> = inst.fields().collect();
    let built = match inst.is_long_pair() {
        // Asked for a half of a pair, the builder gives the short form.
        true => Inst::with_fields(inst.target(), inst.wave(), inst.row, &fields)
            .and_then(|begun| begun.with_operands(&operands, &fields)),
        false => Inst::build(inst.target(), inst.wave(), inst.opcode(), inst.encoding(), &operands, &fields),
    };
    built.unwrap_or_else(|error| panic!("{inst:?}: {error}"))
}

/// Decodes `word`. If it is an instruction, every way round must lead back to it.
fn round_trip(target: Target, wave: WaveSize, word: u128) -> Option<Inst> {
    let bytes = word.to_le_bytes();
    let inst = decode(target, wave, &bytes)
        .inspect_err(|error| assert!(error.to_string().contains(target.info().name)))
        .ok()?;
    assert_eq!(inst.encode(), bytes[..inst.size()]);
    assert!(decode(target, wave, &bytes[..inst.size() - 1]).is_err(), "{inst:?}");
    assert_eq!(decode(target, wave, &rebuild(inst).encode()), Ok(inst));
    assert!(inst.effects().writes.len() <= 34, "{inst:?}");
    // LLVM's text can drop a literal's upper half and an immediate's spare bits, so compare text. In these three
    // cases it drops so much that not even the text survives.
    let text = inst.to_string();
    let shares_short_literal = text.contains("k_f16") && text.matches("0x").count() > 1;
    if shares_short_literal || text.contains("BITMASK_PERM") || text.contains("CASCADE") {
        return Some(inst);
    }
    let parsed = assemble_line(target, wave, &text).unwrap_or_else(|error| panic!("{inst:?}: {error}"));
    assert_eq!(decode(target, wave, &parsed.encode()).map(|inst| inst.to_string()), Ok(text));
    Some(inst)
}

#[test]
fn random_words_are_refused_or_round_trip() {
    let mut rng = Rng::with_seed(1);
    for (target, wave, _) in machines() {
        let valid = (0..20_000).filter_map(|_| round_trip(target, wave, rng.u128(..))).count();
        assert!((2_000..18_000).contains(&valid), "{valid} for {target}");
    }
}

#[test]
fn every_row_round_trips() {
    let mut rng = Rng::with_seed(2);
    for (target, wave, table) in machines() {
        for row in table.rows {
            let shape = row.shape();
            let format = row.shape().format;
            let kept = shape.fixed | format.pattern.mask;
            let mut valid = (0..100_000).filter_map(|_| {
                // Sparse words are more often valid: their registers are aligned and in range.
                let noise = (0..rng.u8(..3)).fold(rng.u128(..), |noise, _| noise & rng.u128(..));
                let mut word = format.opcode.put(noise & !kept | shape.template & kept, row.code.into());
                for spec in shape.modifiers.iter().filter(|spec| spec.modifier.field == crate::Field::DppCtrl) {
                    word = if rng.bool() { spec.modifier.put(word, 0x151) } else { word };
                }
                let inst = round_trip(target, wave, word)?;
                let own = inst.dual().map_or(inst, |halves| halves[usize::from(format.encoding == Encoding::DualY)]);
                std::ptr::eq(own.row, row).then_some(())
            });
            assert!(valid.nth(2).is_some(), "no word of {} for {target} is valid", row.printed_name());
        }
    }
}

#[test]
fn damaged_text_never_panics() {
    let mut rng = Rng::with_seed(3);
    let scraps = [
        "",
        ",",
        " ",
        "[",
        "]",
        "(",
        ")",
        ":",
        "::",
        "|",
        "-",
        ".",
        "\"",
        "é",
        "0",
        "9",
        "99999999999",
        "1e400",
        "lit(",
        "off",
    ];
    let lines: Vec<Vec<&str>> =
        include_str!("../tests/vectors.txt").lines().skip(1).map(|line| line.splitn(3, ' ').collect()).collect();
    let mut refused = 0;
    for _ in 0..50_000 {
        let line = &lines[rng.usize(..lines.len())];
        let target = line[0].parse::<Target>().unwrap();
        let mut text = line[2].to_owned();
        let start = rng.usize(..=text.len());
        text.replace_range(start..text.len().min(start + rng.usize(..4)), scraps[rng.usize(..scraps.len())]);
        match assemble_line(target, target.info().default_wave, &text) {
            Ok(inst) => assert_eq!(decode(target, inst.wave(), &inst.encode()), Ok(inst), "{text}"),
            Err(error) => refused += usize::from(text.is_char_boundary(error.offset)),
        }
    }
    assert!(refused > 25_000);
}

#[test]
fn the_quick_reader_agrees_with_the_full_one() {
    let mut rng = Rng::with_seed(4);
    let mut reader = LineReader::default();
    for (target, wave, _) in machines() {
        let words = std::iter::repeat_with(|| rng.u128(..) & rng.u128(..) | u128::from(rng.u32(..)) & 0xff00_0000);
        let insts: Vec<Inst> =
            words.filter_map(|word| decode(target, wave, &word.to_le_bytes()).ok()).take(1500).collect();
        for inst in insts {
            let mut text = inst.to_string().into_bytes();
            for _ in 0..8 {
                let line = str::from_utf8(&text).unwrap();
                let bytes = |outcome: Result<Inst, _>| outcome.map(|inst| inst.encode());
                assert_eq!(bytes(reader.read(target, wave, line)), bytes(assemble_line(target, wave, line)), "{line}");
                let digits = (inst.name().len()..text.len()).filter(|&at| text[at].is_ascii_digit());
                rng.choice(digits.collect::<Vec<_>>()).into_iter().for_each(|at| text[at] = rng.u8(b'0'..=b'9'));
            }
        }
    }
}
