//! The calls that work. A handler may leave off trailing arguments that it has no use for.
//!
//! One in [`OnDevice`] is given the calling thread's device, before the call's own arguments.

use crate::{
    adapter, advice,
    boundary::OnDevice,
    context, copy, copy_batch, error, event, fatbin, fill, function,
    graph::{self, action::HostCall, capture, exec, parameters as node, restrictions},
    ipc, launch, library, memory, misc, module, multi_launch, peer, pointer, pool, properties, rtc, runtime, stream,
    stream_attributes, stream_value,
    types::{In, Out},
    virtual_memory,
};

exports! {
    context::init => hipInit@4.2;
    context::version => hipDriverGetVersion@4.2 hipRuntimeGetVersion@4.2;
    context::count => hipGetDeviceCount@4.2;
    context::current_device => hipGetDevice@4.2 hipCtxGetDevice@4.2;
    runtime::choose_device => hipSetDevice@4.2;
    context::check_device => hipDevicePrimaryCtxRelease@4.2;
    context::set_valid_devices => hipSetValidDevices@6.2;
    context::get_device => hipDeviceGet@4.2;
    context::pci_bus_id => hipDeviceGetPCIBusId@4.2;
    context::by_pci_bus_id => hipDeviceGetByPCIBusId@4.2;
    OnDevice(context::synchronize) => hipDeviceSynchronize@4.2 hipCtxSynchronize@4.2;
    OnDevice(context::reset) => hipDeviceReset@4.2;
    context::reset_device => hipDevicePrimaryCtxReset@4.2;
    OnDevice(context::flags) => hipGetDeviceFlags@4.2 hipCtxGetFlags@4.2;
    OnDevice(context::set_flags) => hipSetDeviceFlags@4.2;
    context::set_device_flags => hipDevicePrimaryCtxSetFlags@4.2;
    OnDevice(context::limit) => hipDeviceGetLimit@4.2;
    OnDevice(context::set_limit) => hipDeviceSetLimit@5.3;
    context::cache_config => hipDeviceGetCacheConfig@4.2 hipCtxGetCacheConfig@4.2;
    context::bank_size => hipDeviceGetSharedMemConfig@4.2 hipCtxGetSharedMemConfig@4.2;
    context::retain => hipDevicePrimaryCtxRetain@4.2;
    context::state => hipDevicePrimaryCtxGetState@4.2;
    context::create => hipCtxCreate@4.2;
    context::destroy => hipCtxDestroy@4.2;
    context::push => hipCtxPushCurrent@4.2;
    context::pop => hipCtxPopCurrent@4.2;
    context::set_current => hipCtxSetCurrent@4.2;
    context::current => hipCtxGetCurrent@4.2;
    context::choose_device => hipChooseDevice@4.2 hipChooseDeviceR0000@4.2 hipChooseDeviceR0600@6.0;
    context::accept_hint::<3> => hipDeviceSetCacheConfig@4.2 hipCtxSetCacheConfig@4.2;
    context::accept_hint::<2> => hipDeviceSetSharedMemConfig@4.2 hipCtxSetSharedMemConfig@4.2;

    peer::can_access => hipDeviceCanAccessPeer@4.2;
    OnDevice(peer::enable) => hipDeviceEnablePeerAccess@4.2;
    OnDevice(peer::disable) => hipDeviceDisablePeerAccess@4.2;
    peer::attribute => hipDeviceGetP2PAttribute@4.2;
    peer::link_type => hipExtGetLinkTypeAndHopCount@4.2;
    OnDevice(ipc::memory_handle) => hipIpcGetMemHandle@4.2;
    OnDevice(ipc::open_memory) => hipIpcOpenMemHandle@4.2;
    OnDevice(ipc::close_memory) => hipIpcCloseMemHandle@4.2;
    event::ipc_handle => hipIpcGetEventHandle@4.2;
    OnDevice(event::open) => hipIpcOpenEventHandle@4.2;

    properties::current_layout => hipGetDevicePropertiesR0600@6.0;
    properties::old_layout => hipGetDeviceProperties@4.2 hipGetDevicePropertiesR0000@4.2;
    properties::attribute => hipDeviceGetAttribute@4.2;
    properties::name => hipDeviceGetName@4.2;
    properties::uuid => hipDeviceGetUuid@5.1;
    properties::total_memory => hipDeviceTotalMem@4.2;
    properties::compute_capability => hipDeviceComputeCapability@4.2;

    error::take_last => hipGetLastError@4.2 hipExtGetLastError@6.0;
    error::peek_last => hipPeekAtLastError@4.2;
    error::name => hipGetErrorName@4.2;
    error::text => hipGetErrorString@4.2;
    error::driver_name => hipDrvGetErrorName@5.3;
    error::driver_text => hipDrvGetErrorString@5.3;

    OnDevice(memory::malloc) => hipMalloc@4.2;
    OnDevice(memory::malloc_with_flags) => hipExtMallocWithFlags@4.2;
    OnDevice(memory::malloc_managed) => hipMallocManaged@4.2;
    OnDevice(memory::malloc_host) => hipMallocHost@4.2 hipMemAllocHost@4.2;
    OnDevice(memory::host_malloc) => hipHostMalloc@4.2;
    OnDevice(memory::malloc_pitch) => hipMallocPitch@4.2 hipMemAllocPitch@4.2;
    OnDevice(memory::malloc_3d) => hipMalloc3D@4.2;
    OnDevice(memory::free) => hipFree@4.2 hipHostFree@4.2 hipFreeHost@4.2;
    OnDevice(memory::register) => hipHostRegister@4.2;
    OnDevice(memory::unregister) => hipHostUnregister@4.2;
    OnDevice(memory::info) => hipMemGetInfo@4.2;
    OnDevice(memory::host_alloc) => hipHostAlloc@4.2;

    OnDevice(advice::advise) => hipMemAdvise@4.2;
    OnDevice(advice::advise_location) => hipMemAdvise_v2@7.1;
    OnDevice(advice::prefetch) => hipMemPrefetchAsync@4.2;
    OnDevice(advice::prefetch_to_location) => hipMemPrefetchAsync_v2@7.1;
    OnDevice(advice::attach) => hipStreamAttachMemAsync@4.2;
    OnDevice(advice::attribute) => hipMemRangeGetAttribute@4.2;
    OnDevice(advice::several_attributes) => hipMemRangeGetAttributes@4.2;

    OnDevice(pool::malloc) => hipMallocAsync@5.1;
    OnDevice(pool::malloc_from) => hipMallocFromPoolAsync@5.1;
    OnDevice(pool::free) => hipFreeAsync@5.1;
    pool::create => hipMemPoolCreate@5.1;
    pool::destroy => hipMemPoolDestroy@5.1;
    pool::default_of => hipDeviceGetDefaultMemPool@5.1;
    pool::current_of => hipDeviceGetMemPool@5.1;
    pool::make_current => hipDeviceSetMemPool@5.1;
    pool::trim_to => hipMemPoolTrimTo@5.1;
    pool::attribute => hipMemPoolGetAttribute@5.1;
    pool::set_attribute => hipMemPoolSetAttribute@5.1;
    pool::access => hipMemPoolGetAccess@5.1;
    pool::set_access => hipMemPoolSetAccess@5.1;

    OnDevice(virtual_memory::reserve) => hipMemAddressReserve@5.1;
    virtual_memory::free_addresses => hipMemAddressFree@5.1;
    OnDevice(virtual_memory::granularity) => hipMemGetAllocationGranularity@5.1;
    OnDevice(virtual_memory::create) => hipMemCreate@5.1;
    virtual_memory::release => hipMemRelease@5.1;
    virtual_memory::retain => hipMemRetainAllocationHandle@5.1;
    virtual_memory::properties => hipMemGetAllocationPropertiesFromHandle@5.1;
    virtual_memory::export => hipMemExportToShareableHandle@5.1;
    OnDevice(virtual_memory::import) => hipMemImportFromShareableHandle@5.1;
    OnDevice(virtual_memory::map) => hipMemMap@5.1;
    OnDevice(virtual_memory::unmap) => hipMemUnmap@5.1;
    virtual_memory::access => hipMemGetAccess@5.1;
    virtual_memory::set_access => hipMemSetAccess@5.1;

    OnDevice(pointer::attributes) => hipPointerGetAttributes@4.2;
    OnDevice(pointer::attribute) => hipPointerGetAttribute@5.0;
    OnDevice(pointer::set_attribute) => hipPointerSetAttribute@4.2;
    OnDevice(pointer::several_attributes) => hipDrvPointerGetAttributes@5.0;
    OnDevice(pointer::address_range) => hipMemGetAddressRange@4.2;
    OnDevice(pointer::size) => hipMemPtrGetInfo@4.2;
    OnDevice(pointer::device_pointer) => hipHostGetDevicePointer@4.2;
    OnDevice(pointer::host_flags) => hipHostGetFlags@4.2;

    OnDevice(copy::memcpy) => hipMemcpy@4.2 hipMemcpy_spt@5.2;
    OnDevice(copy::memcpy_async) => hipMemcpyAsync@4.2 hipMemcpyAsync_spt@5.2;
    OnDevice(copy::with_stream) => hipMemcpyWithStream@4.2;
    OnDevice(copy::directed::<1>) => hipMemcpyHtoD@4.2;
    OnDevice(copy::directed::<2>) => hipMemcpyDtoH@4.2;
    OnDevice(copy::directed::<3>) => hipMemcpyDtoD@4.2;
    OnDevice(copy::directed_async::<1>) => hipMemcpyHtoDAsync@4.2;
    OnDevice(copy::directed_async::<2>) => hipMemcpyDtoHAsync@4.2;
    OnDevice(copy::directed_async::<3>) => hipMemcpyDtoDAsync@4.2;
    OnDevice(copy::peer) => hipMemcpyPeer@4.2;
    OnDevice(copy::peer_async) => hipMemcpyPeerAsync@4.2;
    OnDevice(copy::to_symbol) => hipMemcpyToSymbol@4.2 hipMemcpyToSymbol_spt@5.2;
    OnDevice(copy::to_symbol_async) => hipMemcpyToSymbolAsync@4.2 hipMemcpyToSymbolAsync_spt@5.3;
    OnDevice(copy::from_symbol) => hipMemcpyFromSymbol@4.2 hipMemcpyFromSymbol_spt@5.2;
    OnDevice(copy::from_symbol_async) => hipMemcpyFromSymbolAsync@4.2 hipMemcpyFromSymbolAsync_spt@5.3;
    OnDevice(copy::rows) => hipMemcpy2D@4.2 hipMemcpy2D_spt@5.2;
    OnDevice(copy::rows_async) => hipMemcpy2DAsync@4.2 hipMemcpy2DAsync_spt@5.3;
    OnDevice(copy::described::<copy::Driver2D>) => hipMemcpyParam2D@4.2;
    OnDevice(copy::unaligned_rows) => hipDrvMemcpy2DUnaligned@4.3;
    OnDevice(copy::described_async::<copy::Driver2D>) => hipMemcpyParam2DAsync@4.2;
    OnDevice(copy::described::<copy::Runtime3D>) => hipMemcpy3D@4.2 hipMemcpy3D_spt@5.2;
    OnDevice(copy::described_async::<copy::Runtime3D>) => hipMemcpy3DAsync@4.2 hipMemcpy3DAsync_spt@5.3;
    OnDevice(copy::described::<copy::Driver3D>) => hipDrvMemcpy3D@4.2;
    OnDevice(copy::described_async::<copy::Driver3D>) => hipDrvMemcpy3DAsync@4.2;
    OnDevice(copy::described::<copy_batch::Peer3D>) => hipMemcpy3DPeer@7.1;
    OnDevice(copy::described_async::<copy_batch::Peer3D>) => hipMemcpy3DPeerAsync@7.1;
    OnDevice(copy_batch::linear) => hipMemcpyBatchAsync@7.1;
    OnDevice(copy_batch::boxes) => hipMemcpy3DBatchAsync@7.1;

    OnDevice(fill::bytes) => hipMemset@4.2 hipMemset_spt@5.2;
    OnDevice(fill::bytes_async) => hipMemsetAsync@4.2 hipMemsetAsync_spt@5.3;
    OnDevice(fill::byte_rows) => hipMemset2D@4.2 hipMemset2D_spt@5.2;
    OnDevice(fill::byte_rows_async) => hipMemset2DAsync@4.2 hipMemset2DAsync_spt@5.3;
    OnDevice(fill::block) => hipMemset3D@4.2 hipMemset3D_spt@5.2;
    OnDevice(fill::block_async) => hipMemset3DAsync@4.2 hipMemset3DAsync_spt@5.3;
    OnDevice(fill::elements::<u8>) => hipMemsetD8@4.2;
    OnDevice(fill::elements_async::<u8>) => hipMemsetD8Async@4.2;
    OnDevice(fill::rows::<u8>) => hipMemsetD2D8@7.1;
    OnDevice(fill::rows_async::<u8>) => hipMemsetD2D8Async@7.1;
    OnDevice(fill::elements::<u16>) => hipMemsetD16@4.2;
    OnDevice(fill::elements_async::<u16>) => hipMemsetD16Async@4.2;
    OnDevice(fill::rows::<u16>) => hipMemsetD2D16@7.1;
    OnDevice(fill::rows_async::<u16>) => hipMemsetD2D16Async@7.1;
    OnDevice(fill::elements::<u32>) => hipMemsetD32@4.2;
    OnDevice(fill::elements_async::<u32>) => hipMemsetD32Async@4.2;
    OnDevice(fill::rows::<u32>) => hipMemsetD2D32@7.1;
    OnDevice(fill::rows_async::<u32>) => hipMemsetD2D32Async@7.1;

    OnDevice(stream_value::write::<u32>) => hipStreamWriteValue32@4.4;
    OnDevice(stream_value::write::<u64>) => hipStreamWriteValue64@4.4;
    OnDevice(stream_value::wait::<u32>) => hipStreamWaitValue32@4.4;
    OnDevice(stream_value::wait::<u64>) => hipStreamWaitValue64@4.4;
    OnDevice(stream_value::batch) => hipStreamBatchMemOp@6.4;

    OnDevice(module::load_data) => hipModuleLoadData@4.2 hipModuleLoadDataEx@4.2 hipModuleLoadFatBinary@7.1
        hipLibraryLoadData@7.2;
    OnDevice(module::load_file) => hipModuleLoad@4.2 hipLibraryLoadFromFile@7.2;
    module::unload => hipModuleUnload@4.2 hipLibraryUnload@7.2;
    module::get_function => hipModuleGetFunction@4.2 hipLibraryGetKernel@7.2;
    module::function_count => hipModuleGetFunctionCount@7.1 hipLibraryGetKernelCount@7.2;
    module::get_global => hipModuleGetGlobal@4.2;
    library::kernels => hipLibraryEnumerateKernels@7.2;
    library::of_kernel => hipKernelGetLibrary@7.2;
    OnDevice(library::kernel_name) => hipKernelGetName@7.2;
    rtc::link => hipLinkCreate@6.4 hipLinkAddData@6.4 hipLinkAddFile@6.4 hipLinkComplete@6.4 hipLinkDestroy@6.4;

    fatbin::register => __hipRegisterFatBinary@4.2;
    fatbin::unregister => __hipUnregisterFatBinary@4.2;
    fatbin::register_name => __hipRegisterFunction@4.2 __hipRegisterVar@4.2;
    OnDevice(fatbin::register_managed) => __hipRegisterManagedVar@4.2;
    OnDevice(fatbin::function_by_symbol) => hipGetFuncBySymbol@6.2;
    OnDevice(fatbin::symbol_address) => hipGetSymbolAddress@4.2;
    OnDevice(fatbin::symbol_size) => hipGetSymbolSize@4.2;

    OnDevice(function::name) => hipKernelNameRef@4.2 hipKernelNameRefByPtr@4.2;
    OnDevice(function::attributes) => hipFuncGetAttributes@4.2;
    OnDevice(function::attribute) => hipFuncGetAttribute@4.2;
    OnDevice(function::set_attribute) => hipFuncSetAttribute@4.2;
    OnDevice(function::accept_hint::<3>) => hipFuncSetCacheConfig@4.2;
    OnDevice(function::accept_hint::<2>) => hipFuncSetSharedMemConfig@4.2;
    OnDevice(function::available_lds) => hipOccupancyAvailableDynamicSMemPerBlock@7.2;
    OnDevice(function::active_blocks_with_flags) => hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags@4.2
        hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags@4.2;
    OnDevice(function::best_block_size_with_flags) => hipModuleOccupancyMaxPotentialBlockSizeWithFlags@4.2;
    OnDevice(function::active_blocks) => hipOccupancyMaxActiveBlocksPerMultiprocessor@4.2
        hipModuleOccupancyMaxActiveBlocksPerMultiprocessor@4.2;
    OnDevice(function::best_block_size) => hipOccupancyMaxPotentialBlockSize@4.2
        hipModuleOccupancyMaxPotentialBlockSize@4.2;

    OnDevice(launch::kernel) => hipLaunchKernel@4.2 hipLaunchKernel_spt@5.2;
    OnDevice(launch::kernel_timed) => hipExtLaunchKernel@4.2;
    OnDevice(launch::kernel_cooperative) => hipLaunchCooperativeKernel@4.2 hipLaunchCooperativeKernel_spt@5.2;
    OnDevice(launch::kernel_configured) => hipLaunchKernelExC@6.5;
    OnDevice(launch::module_kernel) => hipModuleLaunchKernel@4.2;
    OnDevice(launch::module_cooperative) => hipModuleLaunchCooperativeKernel@5.5;
    OnDevice(launch::module_configured) => hipDrvLaunchKernelEx@6.5;
    OnDevice(multi_launch::kernels::<false>) => hipExtLaunchMultiKernelMultiDevice@4.2;
    OnDevice(multi_launch::kernels::<true>) => hipLaunchCooperativeKernelMultiDevice@4.2;
    OnDevice(multi_launch::module_kernels) => hipModuleLaunchCooperativeKernelMultiDevice@5.5;
    OnDevice(launch::module_items) => hipExtModuleLaunchKernel@4.2 hipHccModuleLaunchKernel@4.2
        _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j@4.2
        _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_@4.2;
    launch::push_configuration => __hipPushCallConfiguration@4.2 hipConfigureCall@4.2;
    launch::pop_configuration => __hipPopCallConfiguration@4.2;
    launch::setup_argument => hipSetupArgument@4.2;
    OnDevice(launch::by_pointer) => hipLaunchByPtr@4.2;

    OnDevice(stream::create) => hipStreamCreate@4.2;
    OnDevice(stream::create_with_flags) => hipStreamCreateWithFlags@4.2;
    OnDevice(stream::create_with_priority) => hipStreamCreateWithPriority@4.2;
    stream::destroy => hipStreamDestroy@4.2;
    OnDevice(stream::synchronize) => hipStreamSynchronize@4.2 hipStreamSynchronize_spt@5.2;
    OnDevice(stream::query) => hipStreamQuery@4.2 hipStreamQuery_spt@5.2;
    OnDevice(stream::flags) => hipStreamGetFlags@4.2 hipStreamGetFlags_spt@5.2;
    OnDevice(stream::priority) => hipStreamGetPriority@4.2 hipStreamGetPriority_spt@5.2;
    stream::priority_range => hipDeviceGetStreamPriorityRange@4.2;
    OnDevice(stream::id) => hipStreamGetId@7.1;
    OnDevice(stream::ordinal) => hipGetStreamDeviceId@4.2;
    OnDevice(stream::device_of) => hipStreamGetDevice@4.2;
    OnDevice(stream::launch_host_function) => hipLaunchHostFunc@5.3 hipLaunchHostFunc_spt@5.3;
    OnDevice(stream::add_callback) => hipStreamAddCallback@4.2 hipStreamAddCallback_spt@5.3;
    OnDevice(stream_attributes::create_with_mask) => hipExtStreamCreateWithCUMask@4.2;
    OnDevice(stream_attributes::mask) => hipExtStreamGetCUMask@4.2;
    OnDevice(stream_attributes::get) => hipStreamGetAttribute@7.1;
    OnDevice(stream_attributes::set) => hipStreamSetAttribute@7.1;
    OnDevice(stream_attributes::copy) => hipStreamCopyAttributes@7.2;

    event::create => hipEventCreate@4.2;
    event::create_with_flags => hipEventCreateWithFlags@4.2;
    event::destroy => hipEventDestroy@4.2;
    OnDevice(event::record) => hipEventRecord@4.2 hipEventRecord_spt@5.2;
    OnDevice(event::record_with_flags) => hipEventRecordWithFlags@6.4;
    OnDevice(event::stream_wait) => hipStreamWaitEvent@4.2 hipStreamWaitEvent_spt@5.2;
    event::synchronize => hipEventSynchronize@4.2;
    event::query => hipEventQuery@4.2;
    event::elapsed_time => hipEventElapsedTime@4.2;

    graph::create => hipGraphCreate@4.3;
    graph::destroy => hipGraphDestroy@4.3;
    graph::clone => hipGraphClone@4.5;
    graph::find_in_clone => hipGraphNodeFindInClone@4.5;
    graph::destroy_node => hipGraphDestroyNode@4.5;
    graph::change_edges::<true> => hipGraphAddDependencies@4.4;
    graph::change_edges::<false> => hipGraphRemoveDependencies@4.5;
    graph::nodes => hipGraphGetNodes@4.4;
    graph::roots => hipGraphGetRootNodes@4.4;
    graph::edges => hipGraphGetEdges@4.5;
    graph::dependencies => hipGraphNodeGetDependencies@4.5;
    graph::dependents => hipGraphNodeGetDependentNodes@4.5;
    graph::node_type => hipGraphNodeGetType@4.5;
    OnDevice(node::add_empty) => hipGraphAddEmptyNode@4.4;
    OnDevice(node::add::<In<node::Kernel>>) => hipGraphAddKernelNode@4.3;
    OnDevice(node::set::<In<node::Kernel>>) => hipGraphKernelNodeSetParams@4.4;
    OnDevice(node::set_in_exec::<In<node::Kernel>>) => hipGraphExecKernelNodeSetParams@4.4;
    node::get::<node::Kernel> => hipGraphKernelNodeGetParams@4.4;
    OnDevice(node::add::<In<node::Fill>>) => hipGraphAddMemsetNode@4.3 hipDrvGraphAddMemsetNode@5.6;
    OnDevice(node::set::<In<node::Fill>>) => hipGraphMemsetNodeSetParams@4.4;
    OnDevice(node::set_in_exec::<In<node::Fill>>) => hipGraphExecMemsetNodeSetParams@4.5
        hipDrvGraphExecMemsetNodeSetParams@6.2;
    node::get::<node::Fill> => hipGraphMemsetNodeGetParams@4.4;
    OnDevice(node::add::<In<copy::Runtime3D>>) => hipGraphAddMemcpyNode@4.3;
    OnDevice(node::set::<In<copy::Runtime3D>>) => hipGraphMemcpyNodeSetParams@4.4;
    OnDevice(node::set_in_exec::<In<copy::Runtime3D>>) => hipGraphExecMemcpyNodeSetParams@4.5;
    node::get::<copy::Runtime3D> => hipGraphMemcpyNodeGetParams@4.4;
    OnDevice(node::add::<In<copy::Driver3D>>) => hipDrvGraphAddMemcpyNode@5.6;
    OnDevice(node::set::<In<copy::Driver3D>>) => hipDrvGraphMemcpyNodeSetParams@6.0;
    OnDevice(node::set_in_exec::<In<copy::Driver3D>>) => hipDrvGraphExecMemcpyNodeSetParams@6.2;
    OnDevice(node::add::<In<HostCall>>) => hipGraphAddHostNode@4.5;
    OnDevice(node::set::<In<HostCall>>) => hipGraphHostNodeSetParams@4.5;
    OnDevice(node::set_in_exec::<In<HostCall>>) => hipGraphExecHostNodeSetParams@4.5;
    node::get::<HostCall> => hipGraphHostNodeGetParams@4.5;
    OnDevice(node::add::<node::Child>) => hipGraphAddChildGraphNode@4.5;
    node::get::<node::Child> => hipGraphChildGraphNodeGetGraph@4.5;
    OnDevice(node::add::<node::RecordEvent>) => hipGraphAddEventRecordNode@4.5;
    OnDevice(node::set::<node::RecordEvent>) => hipGraphEventRecordNodeSetEvent@4.5;
    OnDevice(node::set_in_exec::<node::RecordEvent>) => hipGraphExecEventRecordNodeSetEvent@4.5;
    node::get::<node::RecordEvent> => hipGraphEventRecordNodeGetEvent@4.5;
    OnDevice(node::add::<node::WaitEvent>) => hipGraphAddEventWaitNode@4.5;
    OnDevice(node::set::<node::WaitEvent>) => hipGraphEventWaitNodeSetEvent@4.5;
    OnDevice(node::set_in_exec::<node::WaitEvent>) => hipGraphExecEventWaitNodeSetEvent@4.5;
    node::get::<node::WaitEvent> => hipGraphEventWaitNodeGetEvent@4.5;
    OnDevice(node::add_linear) => hipGraphAddMemcpyNode1D@4.3;
    OnDevice(node::set_linear) => hipGraphMemcpyNodeSetParams1D@4.5;
    OnDevice(node::set_linear_in_exec) => hipGraphExecMemcpyNodeSetParams1D@4.5;
    OnDevice(node::add_symbolic::<true>) => hipGraphAddMemcpyNodeToSymbol@4.5;
    OnDevice(node::set_symbolic::<true>) => hipGraphMemcpyNodeSetParamsToSymbol@4.5;
    OnDevice(node::set_symbolic_in_exec::<true>) => hipGraphExecMemcpyNodeSetParamsToSymbol@4.5;
    OnDevice(node::add_symbolic::<false>) => hipGraphAddMemcpyNodeFromSymbol@4.5;
    OnDevice(node::set_symbolic::<false>) => hipGraphMemcpyNodeSetParamsFromSymbol@4.5;
    OnDevice(node::set_symbolic_in_exec::<false>) => hipGraphExecMemcpyNodeSetParamsFromSymbol@4.5;
    node::get::<copy::Driver3D> => hipDrvGraphMemcpyNodeGetParams@6.0;
    exec::set_child => hipGraphExecChildGraphNodeSetParams@4.5;
    OnDevice(node::add::<In<node::BatchParameters>>) => hipGraphAddBatchMemOpNode@6.4;
    OnDevice(node::set::<In<node::BatchParameters>>) => hipGraphBatchMemOpNodeSetParams@6.4;
    OnDevice(node::set_in_exec::<In<node::BatchParameters>>) => hipGraphExecBatchMemOpNodeSetParams@6.4;
    node::get::<node::BatchParameters> => hipGraphBatchMemOpNodeGetParams@6.4;
    OnDevice(node::add::<Out<graph::memory::Parameters>>) => hipGraphAddMemAllocNode@5.5;
    node::get::<graph::memory::Parameters> => hipGraphMemAllocNodeGetParams@5.5;
    OnDevice(graph::memory::add_free) => hipGraphAddMemFreeNode@5.5 hipDrvGraphAddMemFreeNode@6.2;
    node::get::<graph::memory::Freed> => hipGraphMemFreeNodeGetParams@5.5;
    graph::memory::attribute => hipDeviceGetGraphMemAttribute@4.5;
    graph::memory::set_attribute => hipDeviceSetGraphMemAttribute@4.5;
    graph::memory::trim => hipDeviceGraphMemTrim@4.5;
    OnDevice(node::add::<graph::generic::AnyNode>) => hipGraphAddNode@5.5;
    OnDevice(graph::generic::set) => hipGraphNodeSetParams@6.2;
    OnDevice(graph::generic::set_in_exec) => hipGraphExecNodeSetParams@6.2;
    graph::attributes::get => hipGraphKernelNodeGetAttribute@5.0;
    graph::attributes::set => hipGraphKernelNodeSetAttribute@5.0;
    graph::attributes::copy => hipGraphKernelNodeCopyAttributes@5.3;
    graph::dot::print => hipGraphDebugDotPrint@5.3;
    graph::user_object::create => hipUserObjectCreate@5.3;
    graph::user_object::retain => hipUserObjectRetain@5.3;
    graph::user_object::release => hipUserObjectRelease@5.3;
    graph::user_object::retain_in => hipGraphRetainUserObject@5.3;
    graph::user_object::release_in => hipGraphReleaseUserObject@5.3;
    exec::instantiate => hipGraphInstantiate@4.3;
    exec::instantiate_with_flags => hipGraphInstantiateWithFlags@4.5;
    exec::instantiate_with_parameters => hipGraphInstantiateWithParams@6.1;
    exec::destroy => hipGraphExecDestroy@4.3;
    exec::flags => hipGraphExecGetFlags@6.2;
    OnDevice(exec::upload) => hipGraphUpload@5.3;
    exec::set_enabled => hipGraphNodeSetEnabled@5.3;
    exec::is_enabled => hipGraphNodeGetEnabled@5.3;
    exec::update => hipGraphExecUpdate@4.5;
    OnDevice(exec::launch) => hipGraphLaunch@4.3 hipGraphLaunch_spt@5.3;
    OnDevice(capture::begin) => hipStreamBeginCapture@4.3 hipStreamBeginCapture_spt@5.3;
    OnDevice(capture::begin_in) => hipStreamBeginCaptureToGraph@6.1;
    OnDevice(capture::end) => hipStreamEndCapture@4.3 hipStreamEndCapture_spt@5.3;
    OnDevice(capture::change_tail) => hipStreamUpdateCaptureDependencies@4.5;
    OnDevice(capture::status) => hipStreamIsCapturing@4.3 hipStreamIsCapturing_spt@5.3;
    OnDevice(capture::info) => hipStreamGetCaptureInfo@4.5 hipStreamGetCaptureInfo_spt@5.3;
    OnDevice(capture::whole_info) => hipStreamGetCaptureInfo_v2@4.5 hipStreamGetCaptureInfo_v2_spt@5.3;
    restrictions::exchange_mode => hipThreadExchangeStreamCaptureMode@5.0;

    misc::proc_address => hipGetProcAddress@6.1;
    misc::entry_point => hipGetDriverEntryPoint@7.1 hipGetDriverEntryPoint_spt@7.1;
    misc::channel_format => hipCreateChannelDesc@4.2;
    misc::to_half => __gnu_f2h_ieee@4.2;
    misc::from_half => __gnu_h2f_ieee@4.2;

    OnDevice(adapter::tensors::lend) => wavetankLend@4.2;
    adapter::tensors::fix => wavetankFix@4.2;
    OnDevice(adapter::tensors::take_back) => wavetankTakeBack@4.2;
    OnDevice(adapter::tensors::find) => wavetankFind@4.2;
    OnDevice(adapter::tensors::available) => wavetankAvailable@4.2;
    OnDevice(adapter::operators::is_traced) => wavetankIsTraced@4.2;
    OnDevice(adapter::operators::await_turn) => wavetankAwaitTurn@4.2;
    OnDevice(adapter::operators::record) => wavetankRecordOperator@4.2;
    OnDevice(adapter::operators::capture) => wavetankCaptureOperator@4.2;
    OnDevice(adapter::operators::set_views) => wavetankSetViews@4.2;
    adapter::last_cause => wavetankLastCause@4.2;
    adapter::launch_count => wavetankLaunchCount@4.2;
    adapter::device => wavetankDevice@4.2;
    adapter::estimate => wavetankEstimate@4.2;
    adapter::device_count => wavetankDeviceCount@4.2;
    adapter::compiled_for => wavetankCompiledFor@4.2;
    adapter::block_launches => wavetankBlockLaunches@4.2;
    adapter::launch_report => wavetankLaunchReport@4.2;
    adapter::settle => wavetankSettle@4.2;
    adapter::next_report => wavetankNextReport@4.2;
    adapter::excuse => wavetankExcuse@4.2;
    adapter::name_arguments => wavetankNameArguments@4.2;
    OnDevice(adapter::has_recent_matrix_unit) => wavetankHasRecentMatrixUnit@4.2;
    adapter::remark => wavetankRemark@4.2;
}

// ROCm 7 has these only in libhiprtc, so they are hidden from all but the programs that were linked to find them here.
exports! {
    hidden
    rtc::forward => hiprtcGetErrorString@4.2 hiprtcAddNameExpression@4.2 hiprtcCompileProgram@4.2
        hiprtcCreateProgram@4.2 hiprtcDestroyProgram@4.2 hiprtcGetBitcode@5.3 hiprtcGetBitcodeSize@5.3 hiprtcGetCode@4.2
        hiprtcGetCodeSize@4.2 hiprtcGetLoweredName@4.2 hiprtcGetProgramLog@4.2 hiprtcGetProgramLogSize@4.2
        hiprtcLinkAddData@4.2 hiprtcLinkAddFile@4.2 hiprtcLinkComplete@4.2 hiprtcLinkCreate@4.2 hiprtcLinkDestroy@4.2
        hiprtcVersion@4.2;
}
