//! A hint to the processor's cache.

/// Starts to load a value that will be needed shortly.
///
/// Between two ticks the kernel's socket work empties the caches, so each player's state is a trip
/// to main memory. Asking for the next player's while serving this one's hides that: in the crowd
/// benchmark it took about a fifth off the time spent outside the kernel.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(value)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let line = std::ptr::from_ref(value).cast::<i8>().wrapping_add(offset);
        // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 has SSE.
        #[allow(unsafe_code)]
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(line);
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
