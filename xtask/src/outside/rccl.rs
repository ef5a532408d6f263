//! RCCL's five main collectives beside sums from the host, on few GPUs and on many; and `hipblaslt-bench`, which reads SMI.

use anyhow::{Result, ensure};

use super::{
    Choice, Install,
    program::{Program, Setup},
};
use crate::{
    suites::{Session, hip::Tools},
    tools::output,
};

pub const NAME: &str = "outside-collectives";
/// Debian builds RCCL without a flag that it demands on gfx950.
const GPU: &str = "gfx942";

fn prints(setup: &Setup, program: &Program, part: &str) -> Result<String> {
    let text = output(&mut program.command(setup))?;
    ensure!(text.contains(part), "it printed\n{text}");
    Ok(part.to_owned())
}

pub fn run(session: &mut Session, choice: &Choice) -> Result<()> {
    let install = Install::with_packages(&["librccl1", "librccl-dev", "libhipblaslt1", "libhipblaslt1-bench"], &[])?;
    let wavetank = choice.wavetank()?;
    let gpu = choice.gpus.first().map_or(GPU, String::as_str);
    let with = Tools::install()?;
    let headers = install.path("usr/include");
    let object = with.compile("peers/rccl.hip", "rccl", &[gpu], &["-idirafter", &headers.to_string_lossy()])?;
    let library = install.libraries.join("librccl.so.1");
    let path = with.link_with(&object, "rccl", &["-lamdhip64".as_ref(), &library])?;
    for stack in [None, Some("--rocm")] {
        for gpus in ["2", "8"].into_iter().take(if session.full { 2 } else { 1 }) {
            let flags: Vec<_> = ["--gpus", gpus].into_iter().chain(stack).chain(choice.flags()).collect();
            let setup = Setup { wavetank: &wavetank, install: &install, gpu, flags: &flags };
            // Under AMD's HIP each process unpacks RCCL's code for itself, which takes 3 GB.
            let processes = Some((gpus, "several processes")).filter(|_| stack.is_none() || gpus == "2");
            for (argument, how) in [("threads", "one process")].into_iter().chain(processes) {
                let program = Program { arguments: vec![argument.into()], ..Program::google_test(path.clone()) };
                let outcome = prints(&setup, &program, &format!("five collectives are right on {gpus} GPUs"));
                session.record(format!("{}, in {how}", setup.label()), outcome);
            }
        }
        let setup = Setup { wavetank: &wavetank, install: &install, gpu: "gfx90a", flags: stack.as_slice() };
        let arguments = "-m 64 -n 64 -k 64 --verify --iters 1 --cold_iters 0".split(' ').map(Into::into).collect();
        let bench = install.path("usr/libexec/rocm/libhipblaslt1-bench/hipblaslt-bench");
        let bench = Program { arguments, ..Program::google_test(bench) };
        session.record(format!("hipblaslt-bench on {}", setup.label()), prints(&setup, &bench, "N,N,0,1,64,64,64"));
    }
    Ok(())
}
