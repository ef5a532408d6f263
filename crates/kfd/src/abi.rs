//! The structures that the runtimes share with the driver, by the names of Linux's `kfd_ioctl.h`, `drm.h` and
//! `amdgpu_drm.h`. Later versions add fields at the end, so each stops at the last field that is used here.

use bytemuck::{Pod, Zeroable};

/// Declares structures, and checks each against its size in the header.
macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident[$size:literal] { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[repr(C, packed(4))]
        #[derive(Clone, Copy, Pod, Zeroable)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

structures! {
    Version[8] {
        major: u32,
        minor: u32,
    }
    /// The start of the calls that name only a queue or an event.
    ById[4] {
        id: u32,
    }
    AllocQueueGws[12] {
        queue_id: u32,
        num_gws: u32,
        first_gws: u32,
    }
    TileConfig[24] {
        tile_config_ptr: u64,
        macro_tile_config_ptr: u64,
        num_tile_configs: u32,
        num_macro_tile_configs: u32,
    }
    ClockCounters[32] {
        gpu_clock_counter: u64,
        cpu_clock_counter: u64,
        system_clock_counter: u64,
        system_clock_freq: u64,
    }
    ProcessApertures[12] {
        apertures_ptr: u64,
        num_of_nodes: u32,
    }
    /// Each range is its first and its last address.
    DeviceApertures[56] {
        lds: [u64; 2],
        scratch: [u64; 2],
        gpuvm: [u64; 2],
        gpu_id: u32,
        pad: u32,
    }
    XnackMode[4] {
        xnack_enabled: i32,
    }
    RuntimeEnable[16] {
        r_debug: u64,
        mode_mask: u32,
        capabilities_mask: u32,
    }
    AvailableMemory[12] {
        available: u64,
        gpu_id: u32,
    }
    AllocMemory[40] {
        va_addr: u64,
        size: u64,
        handle: u64,
        /// For the program's own memory, this first holds its address.
        mmap_offset: u64,
        gpu_id: u32,
        flags: u32,
    }
    FreeMemory[8] {
        handle: u64,
    }
    ExportDmabuf[16] {
        handle: u64,
        flags: u32,
        dmabuf_fd: i32,
    }
    DmabufInfo[32] {
        size: u64,
        metadata_ptr: u64,
        metadata_size: u32,
        gpu_id: u32,
        flags: u32,
        dmabuf_fd: i32,
    }
    ImportDmabuf[24] {
        va_addr: u64,
        handle: u64,
        gpu_id: u32,
        dmabuf_fd: i32,
    }
    /// Unmapping takes the same.
    MapMemory[24] {
        handle: u64,
        device_ids_array_ptr: u64,
        n_devices: u32,
        n_success: u32,
    }
    CreateQueue[80] {
        ring_base_address: u64,
        write_pointer_address: u64,
        read_pointer_address: u64,
        doorbell_offset: u64,
        ring_size: u32,
        gpu_id: u32,
        queue_type: u32,
        queue_percentage: u32,
        queue_priority: u32,
        queue_id: u32,
        eop_buffer_address: u64,
        eop_buffer_size: u64,
        ctx_save_restore_address: u64,
    }
    UpdateQueue[20] {
        ring_base_address: u64,
        queue_id: u32,
        ring_size: u32,
        queue_percentage: u32,
    }
    /// The start of a queue's save area.
    SaveAreaHeader[36] {
        wave_state: [u32; 4],
        debug_offset: u32,
        debug_size: u32,
        err_payload_addr: u64,
        err_event_id: u32,
    }
    CreateEvent[32] {
        event_page_offset: u64,
        event_trigger_data: u32,
        event_type: u32,
        auto_reset: u32,
        node_id: u32,
        event_id: u32,
        event_slot_index: u32,
    }
    WaitEvents[24] {
        events_ptr: u64,
        num_events: u32,
        wait_for_all: u32,
        timeout: u32,
        wait_result: u32,
    }
    EventData[48] {
        /// A signal event's age, or a [`MemoryException`].
        data: [u64; 4],
        extension_ptr: u64,
        event_id: u32,
        pad: u32,
    }
    MemoryException[32] {
        not_present: u32,
        other_failures: [u32; 3],
        va: u64,
        gpu_id: u32,
        error_type: u32,
    }

    /// Room for a text, and then how long the text is.
    DrmText[16] {
        length: u64,
        ptr: u64,
    }
    DrmVersion[64] {
        version: [u32; 3],
        pad: u32,
        /// The driver's name, date and description.
        texts: [DrmText; 3],
    }
    DrmClient[8] {
        idx: u32,
        auth: u32,
    }
    DrmPrime[12] {
        handle: u32,
        flags: u32,
        fd: i32,
    }
    DrmMetadata[284] {
        handle: u32,
        op: u32,
        data: Metadata,
    }
    /// What a runtime has noted on a block, for whoever imports it.
    Metadata[276] {
        flags: u64,
        tiling_info: u64,
        data_size_bytes: u32,
        data: [u32; 64],
    }
    DrmOperation[16] {
        handle: u32,
        op: u32,
        value: u64,
    }
    DrmCreateInfo[32] {
        bo_size: u64,
        alignment: u64,
        domains: u64,
        domain_flags: u64,
    }
    DrmVirtualAddress[40] {
        handle: u32,
        pad: u32,
        operation: u32,
        flags: u32,
        va_address: u64,
        offset_in_bo: u64,
        map_size: u64,
    }
    DrmInfo[16] {
        return_pointer: u64,
        return_size: u32,
        query: u32,
    }
    DrmDeviceInfo[164] {
        device_id: u32,
        revisions: [u32; 3],
        family: u32,
        num_shader_engines: u32,
        num_shader_arrays_per_engine: u32,
        /// In kHz.
        gpu_counter_freq: u32,
        clocks_and_units: [u32; 28],
        virtual_address_offset: u64,
        virtual_address_max: u64,
        virtual_address_alignment: u32,
    }

    /// The start of glibc's `r_debug`, as ROCr keeps one for its code objects.
    DebugList[16] {
        version: u64,
        first: u64,
    }
    LinkMap[32] {
        base: u64,
        name: u64,
        dynamic_section: u64,
        next: u64,
    }
}
