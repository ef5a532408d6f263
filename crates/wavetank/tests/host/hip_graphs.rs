//! HIP graphs and stream capture. The `rocm` suite compares their return codes with AMD's.

use crate::{
    guest::{Kernels, code, download, get, guest, non_blocking_stream, ok, upload},
    trace::{buffers, chain, diamond, traced},
};

fn end_capture(stream: u64) -> u64 {
    let mut graph = 0u64;
    ok!(hipStreamEndCapture(stream, &mut graph));
    graph
}

#[test]
fn a_captured_diamond_runs_when_launched_and_is_traced() {
    let traced = traced(0, || {
        let kernels = Kernels::load();
        let all = buffers();
        let [main, side] = [(); 2].map(|()| non_blocking_stream());
        ok!(hipMemsetD32Async(all[0], 1, 64, main));
        ok!(hipStreamBeginCapture(main, 0));
        diamond(kernels, all, main, side);
        let exec = get!(hipGraphInstantiateWithFlags(end_capture(main), 0));
        (0..2).for_each(|_| ok!(hipGraphLaunch(exec, main)));
        let mut sums = [0u32; 64];
        ok!(hipMemcpyDtoHAsync(&mut sums, all[5], 256, main));
        assert_eq!(sums, [12; 64]);
    });
    let launch = |at: usize| {
        let inner =
            [(0, 1), (0, 2), (1, 3), (2, 3), (3, 4)].map(|(pred, succ)| format!("{}>{} graph", at + pred, at + succ));
        [format!("{}>{at} stream", at - 1)].into_iter().chain(inner)
    };
    let expected: Vec<_> = launch(1).chain(launch(6)).chain(["10>11 stream".to_owned()]).collect();
    let explicit: Vec<_> = traced
        .edges()
        .into_iter()
        .filter(|edge| !["raw", "war", "waw"].iter().any(|kind| edge.ends_with(kind)))
        .collect();
    assert_eq!(explicit, expected);
}

#[test]
fn nodes_with_no_edge_between_them_race() {
    let traced = traced(1, || {
        let graph = get!(hipGraphCreate(0));
        let [a, b, c] = buffers();
        get!(hipGraphAddMemcpyNode1D(graph, 0, 0, b, a, 256, 3));
        get!(hipGraphAddMemcpyNode1D(graph, 0, 0, c, b, 256, 3));
        ok!(hipGraphLaunch(get!(hipGraphInstantiateWithFlags(graph, 0)), 0));
    });
    assert_eq!(traced.edges(), ["0>1 raw!"]);
}

#[test]
fn a_node_can_have_a_thousand_parents() {
    let traced = traced(0, || {
        let graph = get!(hipGraphCreate(0));
        let [from, to] = [(); 2].map(|()| get!(hipMalloc(1000)));
        let parents: Vec<_> =
            (0..1000u64).map(|at| get!(hipGraphAddMemcpyNode1D(graph, 0, 0, to + at, from, 1, 3))).collect();
        get!(hipGraphAddMemcpyNode1D(graph, &*parents, 1000, get!(hipMalloc(1000)), to, 1000, 3));
        ok!(hipGraphLaunch(get!(hipGraphInstantiateWithFlags(graph, 0)), 0));
    });
    let expected = ["graph", "raw"].map(|kind| (0..1000).map(move |pred| format!("{pred}>1000 {kind}")));
    assert_eq!(traced.edges(), expected.into_iter().flatten().collect::<Vec<_>>());
}

#[test]
fn an_instance_keeps_its_own_copy_and_can_be_updated() {
    guest("--check", || {
        let kernels = Kernels::load();
        let data = upload(&[1, 10, 100]);
        let stream = non_blocking_stream();
        let adding = |offset| {
            ok!(hipStreamBeginCapture(stream, 0));
            kernels.launch("add", stream, &[data, data, data + offset]);
            end_capture(stream)
        };
        let first = adding(4);
        let parent = get!(hipGraphCreate(0));
        let exec = get!(hipGraphInstantiateWithFlags(first, 0));
        let child = get!(hipGraphAddChildGraphNode(parent, 0, 0, first));
        get!(hipGraphAddChildGraphNode(parent, &child, 1, first));
        ok!(hipGraphDestroy(first));
        let sum_after = |exec| {
            ok!(hipGraphLaunch(exec, 0));
            download::<1>(data)[0]
        };
        assert_eq!([sum_after(exec), sum_after(get!(hipGraphInstantiateWithFlags(parent, 0)))], [11, 31]);
        ok!(hipGraphExecUpdate(exec, adding(8), &mut 0u64, &mut 0u32));
        assert_eq!(code!(hipGraphExecUpdate(exec, parent, &mut 0u64, &mut 0u32)), 910);
        assert_eq!(sum_after(exec), 131);
    })
    .exits_with(0);
}

#[test]
fn a_capture_that_is_disturbed_or_unjoined_fails() {
    guest("", || {
        let kernels = Kernels::load();
        let [main, side] = [(); 2].map(|()| non_blocking_stream());
        ok!(hipStreamBeginCapture(main, 0));
        assert_eq!([code!(hipStreamSynchronize(main)), code!(hipStreamEndCapture(main, &mut 0u64))], [900, 901]);
        ok!(hipStreamBeginCapture(main, 0));
        chain(main, side);
        kernels.launch("trap", side, &[]);
        assert_eq!(code!(hipStreamEndCapture(main, &mut 0u64)), 904);
        ok!(hipDeviceSynchronize());
    })
    .exits_with(0);
}
