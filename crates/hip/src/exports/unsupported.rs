//! The rest of what ROCm 6.3 and 7.2 export. Programs link, and each call is refused by name.

use crate::misc::{unsupported, unsupported_text};

exports! {
    unsupported_text => amd_dbgapi_get_build_name@4.5 amd_dbgapi_get_git_hash@4.5 hipApiName@4.2 hipGetCmdName@4.2;

    // Graphics and other processes.
    unsupported => hipDestroyExternalMemory@4.3 hipDestroyExternalSemaphore@4.3 hipExternalMemoryGetMappedBuffer@4.3
        hipGLGetDevices@4.3 hipGraphicsGLRegisterBuffer@4.3 hipGraphicsGLRegisterImage@4.5 hipGraphicsMapResources@4.3
        hipGraphicsResourceGetMappedPointer@4.3 hipGraphicsSubResourceGetMappedArray@4.5 hipGraphicsUnmapResources@4.3
        hipGraphicsUnregisterResource@4.3 hipImportExternalMemory@4.3 hipImportExternalSemaphore@4.3
        hipIpcCloseMemHandle@4.2 hipIpcGetEventHandle@4.2 hipIpcGetMemHandle@4.2 hipIpcOpenEventHandle@4.2
        hipIpcOpenMemHandle@4.2 hipSignalExternalSemaphoresAsync@4.3 hipWaitExternalSemaphoresAsync@4.3;

    // Of graphs: memory, semaphore and batch nodes, attributes, generic parameters and user objects.
    unsupported => hipDeviceGetGraphMemAttribute@4.5 hipDeviceGraphMemTrim@4.5 hipDeviceSetGraphMemAttribute@4.5
        hipDrvGraphAddMemFreeNode@6.2 hipDrvGraphMemcpyNodeGetParams@6.0 hipGraphAddBatchMemOpNode@6.4
        hipGraphAddExternalSemaphoresSignalNode@5.3 hipGraphAddExternalSemaphoresWaitNode@5.3
        hipGraphAddMemAllocNode@5.5 hipGraphAddMemFreeNode@5.5 hipGraphAddNode@5.5 hipGraphBatchMemOpNodeGetParams@6.4
        hipGraphBatchMemOpNodeSetParams@6.4 hipGraphDebugDotPrint@5.3 hipGraphExecBatchMemOpNodeSetParams@6.4
        hipGraphExecChildGraphNodeSetParams@4.5 hipGraphExecExternalSemaphoresSignalNodeSetParams@5.3
        hipGraphExecExternalSemaphoresWaitNodeSetParams@5.3 hipGraphExecNodeSetParams@6.2
        hipGraphExternalSemaphoresSignalNodeGetParams@5.3 hipGraphExternalSemaphoresSignalNodeSetParams@5.3
        hipGraphExternalSemaphoresWaitNodeGetParams@5.3 hipGraphExternalSemaphoresWaitNodeSetParams@5.3
        hipGraphKernelNodeCopyAttributes@5.3 hipGraphKernelNodeGetAttribute@5.0 hipGraphKernelNodeSetAttribute@5.0
        hipGraphMemAllocNodeGetParams@5.5 hipGraphMemFreeNodeGetParams@5.5 hipGraphNodeSetParams@6.2
        hipGraphReleaseUserObject@5.3 hipGraphRetainUserObject@5.3 hipUserObjectCreate@5.3 hipUserObjectRelease@5.3
        hipUserObjectRetain@5.3;

    // Textures, surfaces and arrays.
    unsupported => __hipRegisterSurface@4.2 __hipRegisterTexture@4.2 hipArray3DCreate@4.2 hipArray3DGetDescriptor@5.6
        hipArrayCreate@4.2 hipArrayDestroy@4.3 hipArrayGetDescriptor@5.6 hipArrayGetInfo@5.6 hipBindTexture@4.2
        hipBindTexture2D@4.2 hipBindTextureToArray@4.2 hipBindTextureToMipmappedArray@4.2 hipCreateSurfaceObject@4.2
        hipCreateTextureObject@4.2 hipDestroySurfaceObject@4.2 hipDestroyTextureObject@4.2
        hipDeviceGetTexture1DLinearMaxWidth@4.2 hipFreeArray@4.2 hipFreeMipmappedArray@4.2 hipGetChannelDesc@4.2
        hipGetMipmappedArrayLevel@4.2 hipGetTextureAlignmentOffset@4.2 hipGetTextureObjectResourceDesc@4.2
        hipGetTextureObjectResourceViewDesc@4.2 hipGetTextureObjectTextureDesc@4.2 hipGetTextureReference@4.2
        hipMalloc3DArray@4.2 hipMallocArray@4.2 hipMallocMipmappedArray@4.2 hipMemcpy2DArrayToArray@6.2
        hipMemcpy2DFromArray@4.2 hipMemcpy2DFromArrayAsync@4.2 hipMemcpy2DFromArrayAsync_spt@5.3
        hipMemcpy2DFromArray_spt@5.2 hipMemcpy2DToArray@4.2 hipMemcpy2DToArrayAsync@4.3 hipMemcpy2DToArrayAsync_spt@5.3
        hipMemcpy2DToArray_spt@5.2 hipMemcpyAtoA@6.2 hipMemcpyAtoD@6.2 hipMemcpyAtoH@4.2 hipMemcpyAtoHAsync@6.2
        hipMemcpyDtoA@6.2 hipMemcpyFromArray@4.2 hipMemcpyFromArray_spt@5.3 hipMemcpyHtoA@4.2 hipMemcpyHtoAAsync@6.2
        hipMemcpyToArray@4.2 hipMipmappedArrayCreate@4.2 hipMipmappedArrayDestroy@4.2 hipMipmappedArrayGetLevel@4.2
        hipModuleGetTexRef@4.2 hipTexObjectCreate@4.2 hipTexObjectDestroy@4.2 hipTexObjectGetResourceDesc@4.2
        hipTexObjectGetResourceViewDesc@4.2 hipTexObjectGetTextureDesc@4.2 hipTexRefGetAddress@4.2
        hipTexRefGetAddressMode@4.2 hipTexRefGetArray@4.2 hipTexRefGetBorderColor@4.2 hipTexRefGetFilterMode@4.2
        hipTexRefGetFlags@4.2 hipTexRefGetFormat@4.2 hipTexRefGetMaxAnisotropy@4.2 hipTexRefGetMipMappedArray@4.2
        hipTexRefGetMipmapFilterMode@4.2 hipTexRefGetMipmapLevelBias@4.2 hipTexRefGetMipmapLevelClamp@4.2
        hipTexRefSetAddress@4.2 hipTexRefSetAddress2D@4.2 hipTexRefSetAddressMode@4.2 hipTexRefSetArray@4.2
        hipTexRefSetBorderColor@4.2 hipTexRefSetFilterMode@4.2 hipTexRefSetFlags@4.2 hipTexRefSetFormat@4.2
        hipTexRefSetMaxAnisotropy@4.2 hipTexRefSetMipmapFilterMode@4.2 hipTexRefSetMipmapLevelBias@4.2
        hipTexRefSetMipmapLevelClamp@4.2 hipTexRefSetMipmappedArray@4.2 hipUnbindTexture@4.2;

    // Memory pools and virtual memory.
    unsupported => hipDeviceGetDefaultMemPool@5.1 hipDeviceGetMemPool@5.1 hipDeviceSetMemPool@5.1
        hipMallocFromPoolAsync@5.1 hipMemAddressFree@5.1 hipMemAddressReserve@5.1 hipMemCreate@5.1
        hipMemExportToShareableHandle@5.1 hipMemGetAccess@5.1 hipMemGetAllocationGranularity@5.1
        hipMemGetAllocationPropertiesFromHandle@5.1 hipMemGetHandleForAddressRange@6.5
        hipMemImportFromShareableHandle@5.1 hipMemMap@5.1 hipMemMapArrayAsync@5.1 hipMemPoolCreate@5.1
        hipMemPoolDestroy@5.1 hipMemPoolExportPointer@5.1 hipMemPoolExportToShareableHandle@5.1 hipMemPoolGetAccess@5.1
        hipMemPoolGetAttribute@5.1 hipMemPoolImportFromShareableHandle@5.1 hipMemPoolImportPointer@5.1
        hipMemPoolSetAccess@5.1 hipMemPoolSetAttribute@5.1 hipMemPoolTrimTo@5.1 hipMemRangeGetAttribute@4.2
        hipMemRangeGetAttributes@4.2 hipMemRelease@5.1 hipMemRetainAllocationHandle@5.1 hipMemSetAccess@5.1
        hipMemUnmap@5.1;

    // The rest.
    unsupported => __hipGetPCH@4.2 amd_dbgapi_get_build_id@4.5 hipCtxDisablePeerAccess@4.2 hipCtxEnablePeerAccess@4.2
        hipCtxGetApiVersion@4.2 hipExtGetLinkTypeAndHopCount@4.2 hipExtLaunchMultiKernelMultiDevice@4.2
        hipExtStreamCreateWithCUMask@4.2 hipExtStreamGetCUMask@4.2 hipGetDriverEntryPoint_spt@7.1
        hipKernelGetLibrary@7.2 hipKernelGetName@7.2 hipLaunchCooperativeKernelMultiDevice@4.2
        hipLibraryEnumerateKernels@7.2 hipLibraryGetKernel@7.2 hipLibraryGetKernelCount@7.2 hipLibraryLoadData@7.2
        hipLibraryLoadFromFile@7.2 hipLibraryUnload@7.2 hipLinkAddData@6.4 hipLinkAddFile@6.4 hipLinkComplete@6.4
        hipLinkCreate@6.4 hipLinkDestroy@6.4 hipMemcpy3DBatchAsync@7.1 hipMemcpy3DPeer@7.1 hipMemcpy3DPeerAsync@7.1
        hipMemcpyBatchAsync@7.1 hipModuleLaunchCooperativeKernelMultiDevice@5.5
        hipOccupancyAvailableDynamicSMemPerBlock@7.2 hipPointerSetAttribute@4.2 hipProfilerStart@4.2 hipProfilerStop@4.2
        hipRegisterTracerCallback@5.3 hipStreamBatchMemOp@6.4 hipStreamCopyAttributes@7.2 hipStreamGetAttribute@7.1
        hipStreamSetAttribute@7.1 hipStreamWaitValue32@4.4 hipStreamWaitValue64@4.4;
}

// ROCm 7 has these only in libhiprtc, so they are hidden from all but the programs that were linked to find them here.
exports! {
    hidden
    unsupported_text => hiprtcGetErrorString@4.2;
    unsupported => hiprtcAddNameExpression@4.2 hiprtcCompileProgram@4.2 hiprtcCreateProgram@4.2 hiprtcDestroyProgram@4.2
        hiprtcGetBitcode@5.3 hiprtcGetBitcodeSize@5.3 hiprtcGetCode@4.2 hiprtcGetCodeSize@4.2 hiprtcGetLoweredName@4.2
        hiprtcGetProgramLog@4.2 hiprtcGetProgramLogSize@4.2 hiprtcLinkAddData@4.2 hiprtcLinkAddFile@4.2
        hiprtcLinkComplete@4.2 hiprtcLinkCreate@4.2 hiprtcLinkDestroy@4.2 hiprtcVersion@4.2;
}
