//! The render node's ioctls, as far as libdrm needs them in order to start.

use wavetank_isa::Family;

use crate::{Result, calls::Arguments, driver::Driver, signal::TICKS_PER_SECOND, topology};

const VERSION: u8 = 0x00;
const GET_CLIENT: u8 = 0x05;
const INFO: u8 = 0x45;

pub fn answer(driver: &Driver, number: u8, call: Arguments) -> Result {
    match number {
        VERSION => {
            call.set(0, [3u32, 59, 0])?;
            for (at, text) in [(16, "amdgpu"), (32, "0"), (48, "wavetank")] {
                let room = call.array(at + 8, call.get(at)?)?;
                text.bytes().enumerate().for_each(|(index, byte)| _ = room.set(index, byte));
                call.set(at, text.len())?;
            }
            Ok(())
        }
        GET_CLIENT => call.set(4, 1u32),
        INFO => info(driver, call.get(12)?, call.array(0, call.get::<u32>(8)? as usize)?),
        _ => Err(driver.unsupported(&format!("DRM call {number:#04x}"))),
    }
}

fn info(driver: &Driver, query: u32, reply: Arguments) -> Result {
    const ACCELERATION_WORKS: u32 = 0;
    const ENGINE_COUNT: u32 = 3;
    const READ_REGISTER: u32 = 0x15;
    const DEVICE: u32 = 0x16;
    reply.clear();
    match query {
        ACCELERATION_WORKS => reply.set(0, 1u32),
        ENGINE_COUNT | READ_REGISTER => Ok(()),
        // libdrm takes all nodes that it cannot tell apart for one device.
        DEVICE => {
            let target = driver.gpus[0].device.target();
            let family: u32 = match target.info().family {
                Family::Gfx9 => 141,
                Family::Gfx11 => 145,
                Family::Gfx12 => 152,
            };
            reply.set(0, topology::device_id(target))?;
            reply.set(16, [family, 1, 1, (TICKS_PER_SECOND / 1000) as u32])?;
            // The start, the end and the alignment of the address space.
            reply.set(144, [1u64 << 21, 1 << 47, 4096])
        }
        _ => Err(driver.unsupported(&format!("DRM query {query:#x}"))),
    }
}
