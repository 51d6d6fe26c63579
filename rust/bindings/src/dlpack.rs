//! DLPack: capsules of both generations, and the C exchange API.

use dlpack_ffi::{
    DLDataType, DLDataTypeCode as Code, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
    DLPACK_MAJOR_VERSION, DLPackExchangeAPI, DLPackExchangeAPIHeader, DLTensor,
};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tensorclose_core::{Dims, Dtype, Layout};

use crate::memory::{Memory, Owner};

/// A layout, and the address of its first element.
pub type Description = (Layout, usize);

/// The capsule is left unconsumed, so that its own destructor releases the tensor.
pub fn import(capsule: &Bound<'_, PyCapsule>) -> PyResult<Memory> {
    let (layout, address) = open(capsule)?;
    // SAFETY: the producer keeps the memory readable until the capsule calls its deleter.
    unsafe { Memory::new(layout, address, Owner::Capsule(capsule.clone().into_any().unbind())) }
}

pub fn open(capsule: &Bound<'_, PyCapsule>) -> PyResult<Description> {
    if !capsule.is_valid_checked(Some(c"dltensor_versioned")) {
        let managed = capsule.pointer_checked(Some(c"dltensor"))?.cast::<DLManagedTensor>();
        // SAFETY: a capsule of this name holds this struct, filled in, until it is consumed.
        return unsafe { describe(&managed.as_ref().dl_tensor) };
    }
    let managed = capsule.pointer_checked(Some(c"dltensor_versioned"))?;
    let managed = managed.cast::<DLManagedTensorVersioned>().as_ptr();
    // SAFETY: as above. Every version begins with its number, and the rest is read only for ours.
    unsafe {
        match (*managed).version.major {
            DLPACK_MAJOR_VERSION => describe(&(*managed).dl_tensor),
            major => Err(refusal(format!("DLPack {major} is not supported"))),
        }
    }
}

/// A type's C function that describes one of its instances without allocating.
#[derive(Clone, Copy)]
pub struct Exchange(unsafe extern "C" fn(*mut std::ffi::c_void, *mut DLTensor) -> std::ffi::c_int);

impl Exchange {
    pub fn of(class: &Bound<'_, PyAny>) -> Option<Self> {
        let capsule =
            class.getattr("__dlpack_c_exchange_api__").ok()?.cast_into::<PyCapsule>().ok()?;
        let table = capsule.pointer_checked(Some(c"dlpack_exchange_api")).ok()?;
        // SAFETY: the table lives as long as the process, and begins with a header in every version.
        let version = unsafe { table.cast::<DLPackExchangeAPIHeader>().as_ref() }.version;
        if version.major != DLPACK_MAJOR_VERSION {
            return None;
        }
        // SAFETY: the major version fixes the rest of the table.
        unsafe { table.cast::<DLPackExchangeAPI>().as_ref() }
            .dltensor_from_py_object_no_sync
            .map(Self)
    }

    /// # Safety
    ///
    /// `instance` must be of the class that this was taken from, or of one that inherits its table.
    /// The description keeps no memory alive.
    pub unsafe fn describe(self, instance: &Bound<'_, PyAny>) -> PyResult<Description> {
        let mut tensor = std::mem::MaybeUninit::<DLTensor>::zeroed();
        // SAFETY: the thread is attached. Success fills in the struct, whose pointers are valid
        // until the tensor is changed in place. `describe` copies from them before this thread
        // runs Python code again, and other threads must leave the tensor alone, as for its values.
        unsafe {
            match (self.0)(instance.as_ptr().cast(), tensor.as_mut_ptr()) {
                0 => describe(tensor.assume_init_ref()),
                _ => Err(PyErr::fetch(instance.py())),
            }
        }
    }
}

/// # Safety
///
/// `shape` and `strides` must each be null or point to `ndim` numbers.
unsafe fn describe(tensor: &DLTensor) -> PyResult<Description> {
    let device = tensor.device.device_type;
    if ![DLDeviceType::kDLCPU, DLDeviceType::kDLCUDAHost, DLDeviceType::kDLROCMHost]
        .contains(&device)
    {
        return Err(refusal(format!("DLPack device type {} is not host memory", device.0)));
    }
    let dtype = dtype(tensor.dtype)
        .ok_or_else(|| refusal(format!("{:?} is not supported", tensor.dtype)))?;
    let rank = usize::try_from(tensor.ndim).map_err(|_| refusal("the rank is negative"))?;
    let numbers = |pointer: *mut i64| match rank {
        0 => Some(&[][..]),
        // SAFETY: by this function's contract.
        _ => (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, rank) }),
    };

    let mut shape = Dims::new();
    for &len in numbers(tensor.shape).ok_or_else(|| refusal("the shape is missing"))? {
        shape.push(usize::try_from(len).map_err(|_| refusal("a size is negative"))?);
    }
    let layout = match numbers(tensor.strides) {
        None => Layout::contiguous(dtype, shape),
        // A size-1 dimension may carry any stride. Elsewhere, `Layout` refuses one that saturates.
        Some(strides) => {
            let in_bytes = |&stride: &i64| (stride as isize).saturating_mul(dtype.size() as isize);
            Layout::new(dtype, shape, strides.iter().map(in_bytes).collect())
        }
    };
    let layout = layout.map_err(refusal)?;
    // A null pointer stays null: no offset makes an address of it.
    let address = match tensor.data as usize {
        0 => 0,
        data => data.saturating_add(tensor.byte_offset as usize),
    };
    Ok((layout, address))
}

fn dtype(dtype: DLDataType) -> Option<Dtype> {
    let family: &[Dtype] = match Code(dtype.code.into()) {
        _ if dtype.lanes != 1 => &[],
        Code::kDLFloat => &[Dtype::F32, Dtype::F64, Dtype::F16],
        Code::kDLInt => &[Dtype::I64, Dtype::I32, Dtype::I16, Dtype::I8],
        Code::kDLUInt => &[Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64],
        Code::kDLComplex => &[Dtype::C64, Dtype::C128, Dtype::C32],
        Code::kDLBfloat => &[Dtype::BF16],
        Code::kDLBool => &[Dtype::Bool],
        code => &[Dtype::from_name(float8_name(code)?)?],
    };
    family.iter().copied().find(|candidate| 8 * candidate.size() == usize::from(dtype.bits))
}

fn float8_name(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::kDLFloat8_e3m4 => "float8_e3m4",
        Code::kDLFloat8_e4m3 => "float8_e4m3",
        Code::kDLFloat8_e4m3b11fnuz => "float8_e4m3b11fnuz",
        Code::kDLFloat8_e4m3fn => "float8_e4m3fn",
        Code::kDLFloat8_e4m3fnuz => "float8_e4m3fnuz",
        Code::kDLFloat8_e5m2 => "float8_e5m2",
        Code::kDLFloat8_e5m2fnuz => "float8_e5m2fnuz",
        Code::kDLFloat8_e8m0fnu => "float8_e8m0fnu",
        _ => return None,
    })
}

fn refusal(cause: impl ToString) -> PyErr {
    PyBufferError::new_err(cause.to_string())
}
