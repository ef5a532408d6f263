//! The rest of what ROCm 6.3 and 7.2 export. Programs link, and each call is refused by name.

use crate::misc::{unsupported, unsupported_text};

exports! {
    unsupported_text => amd_dbgapi_get_build_name@4.5 amd_dbgapi_get_git_hash@4.5 hipApiName@4.2 hipGetCmdName@4.2;

    // Graphics, and external memory and semaphores.
    unsupported => hipDestroyExternalMemory@4.3 hipDestroyExternalSemaphore@4.3 hipExternalMemoryGetMappedBuffer@4.3
        hipGLGetDevices@4.3 hipGraphicsGLRegisterBuffer@4.3 hipGraphicsGLRegisterImage@4.5 hipGraphicsMapResources@4.3
        hipGraphicsResourceGetMappedPointer@4.3 hipGraphicsSubResourceGetMappedArray@4.5 hipGraphicsUnmapResources@4.3
        hipGraphicsUnregisterResource@4.3 hipImportExternalMemory@4.3 hipImportExternalSemaphore@4.3
        hipSignalExternalSemaphoresAsync@4.3 hipWaitExternalSemaphoresAsync@4.3;

    // The nodes of external semaphores.
    unsupported => hipGraphAddExternalSemaphoresSignalNode@5.3 hipGraphAddExternalSemaphoresWaitNode@5.3
        hipGraphExecExternalSemaphoresSignalNodeSetParams@5.3
        hipGraphExecExternalSemaphoresWaitNodeSetParams@5.3
        hipGraphExternalSemaphoresSignalNodeGetParams@5.3 hipGraphExternalSemaphoresSignalNodeSetParams@5.3
        hipGraphExternalSemaphoresWaitNodeGetParams@5.3 hipGraphExternalSemaphoresWaitNodeSetParams@5.3;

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

    // Pools that processes share, and the mapping of arrays.
    unsupported => hipMemGetHandleForAddressRange@6.5
        hipMemMapArrayAsync@5.1
        hipMemPoolExportPointer@5.1 hipMemPoolExportToShareableHandle@5.1
        hipMemPoolImportFromShareableHandle@5.1 hipMemPoolImportPointer@5.1;

    // The rest.
    unsupported => __hipGetPCH@4.2 amd_dbgapi_get_build_id@4.5 hipCtxDisablePeerAccess@4.2 hipCtxEnablePeerAccess@4.2
        hipCtxGetApiVersion@4.2 hipProfilerStart@4.2 hipProfilerStop@4.2 hipRegisterTracerCallback@5.3;
}
