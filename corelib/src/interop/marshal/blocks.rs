//! Converts contents: the fields of a struct or a class, the elements of an array, the text of a `StringBuilder`.
//!
//! The contract of `values` holds here too.

use super::form::{Block, Elements, Form};
use super::layout::Layout;
use super::table::refuse;
use super::text::{Encoding, from_utf8};
use super::values::{Converter, allocate};
use ilrun_vm::{Error, Fault, Object, Result, Ty, TypeKind, memory, offsets};

impl Elements {
    /// The bytes to set aside for them. A `char[]` is converted as one text, which may grow.
    fn room(&self) -> Result<usize> {
        let size = if let Form::AnsiChar = *self.form { 3 } else { self.form.c_type()?.size as usize };
        Ok(self.count * size)
    }

    /// The address of each element of an array, and of its counterpart in C.
    fn pairs(&self, array: Object, native: *mut u8) -> Result<impl Iterator<Item = (*mut u8, *mut u8)> + use<>> {
        let (first, native_size) = (first_of(array), self.form.c_type()?.size as usize);
        let managed_size = array.ty().element_type().map_or(0, Ty::size) as usize;
        let pair = move |index| (first.wrapping_add(index * managed_size), native.wrapping_add(index * native_size));
        Ok((0..self.count).map(pair))
    }
}

fn first_of(array: Object) -> *mut u8 {
    array.at(array.ty().elements_offset())
}

/// The parts of converting a [`Block`]. An argument that is passed by value needs them one by one.
impl Converter<'_> {
    pub fn allocate_block(&self, block: &Block, object: Object) -> Result<*mut u8> {
        allocate(match block {
            Block::Class(layout) => layout.c_type.size as usize,
            Block::Array(elements) => elements.room()?,
            Block::Builder(encoding) => {
                let capacity = self.thread.call(object.ty().find_method("get_Capacity", 0)?, &[object.into()])?;
                // A spare unit ends the text even if C fills all its room.
                encoding.room_for(capacity as u32 as usize + 1)
            }
        })
    }

    /// An empty object, with room for the contents if those are given.
    pub unsafe fn new_object(&self, block: &Block, contents: Option<*mut u8>) -> Result<Object> {
        let (thread, runtime) = (self.thread, self.thread.runtime());
        match block {
            Block::Class(layout) => self.new_instance(layout),
            Block::Array(elements) => self.new_array(elements),
            Block::Builder(encoding) => {
                // SAFETY: see the module.
                let capacity = contents.map_or(0, |text| unsafe {
                    if *encoding == Encoding::Utf8 {
                        libc::strlen(text.cast())
                    } else {
                        encoding.decode_all(text).len()
                    }
                });
                let builder = thread.new_object(runtime.corelib_type("System.Text", "StringBuilder")?)?;
                thread.call(
                    builder.ty().find_overload(".ctor", &[runtime.core().i32])?,
                    &[builder.into(), (capacity as u32).into()],
                )?;
                Ok(builder)
            }
        }
    }

    pub unsafe fn store(&mut self, block: &Block, object: Object, native: *mut u8) -> Result<()> {
        // SAFETY: see the module.
        unsafe {
            match block {
                Block::Class(layout) => self.write_fields(layout, object.at(offsets::DATA), native),
                Block::Array(elements) => self.write_elements(elements, object, native, elements.room()?),
                Block::Builder(encoding) => {
                    let text =
                        self.thread.call_for_object(object.ty().find_method("ToString", 0)?, &[object.into()])?;
                    encoding.encode(text.ok_or(Fault::NullReference)?.chars(), native);
                    Ok(())
                }
            }
        }
    }

    pub unsafe fn load(&mut self, block: &Block, native: *const u8, object: Object) -> Result<()> {
        let (thread, ty) = (self.thread, object.ty());
        // SAFETY: see the module.
        unsafe {
            match block {
                Block::Class(layout) => self.read_fields(layout, native, object.at(offsets::DATA)),
                Block::Array(elements) => self.read_elements(elements, native, object),
                Block::Builder(encoding) => {
                    let text = thread.new_string_utf16(&encoding.decode_all(native))?;
                    thread.call(ty.find_method("Clear", 0)?, &[object.into()])?;
                    let append = ty.stub("append text", || ty.find_overload("Append", &[text.ty()]))?;
                    thread.call(append, &[object.into(), text.into()]).map(drop)
                }
            }
        }
    }

    pub unsafe fn free_contents(&mut self, block: &Block, native: *mut u8) -> Result<()> {
        // SAFETY: see the module.
        unsafe {
            match block {
                Block::Class(layout) => self.free_fields(layout, native),
                Block::Array(elements) => self.free_elements(elements, native),
                Block::Builder(_) => Ok(()),
            }
        }
    }
}

/// Fields.
impl Converter<'_> {
    /// No constructor runs.
    pub fn new_instance(&self, layout: &Layout) -> Result<Object> {
        if layout.ty.is_abstract() {
            let message = format!("Cannot create an instance of '{}' because it is an abstract class.", layout.ty);
            return Err(Error::raise("System.MemberAccessException", message));
        }
        self.thread.new_object(layout.ty)
    }

    pub unsafe fn write_fields(&mut self, layout: &Layout, managed: *const u8, native: *mut u8) -> Result<()> {
        // SAFETY: each member lies at its offsets.
        unsafe {
            if layout.is_managed_layout {
                memory::copy(native, managed, layout.c_type.size as usize);
                return Ok(());
            }
            native.write_bytes(0, layout.c_type.size as usize);
            layout.members.iter().try_for_each(|member| {
                self.write(&member.form, managed.add(member.managed_offset), native.add(member.native_offset))
            })
        }
    }

    pub unsafe fn read_fields(&mut self, layout: &Layout, native: *const u8, managed: *mut u8) -> Result<()> {
        // SAFETY: each member lies at its offsets.
        unsafe {
            if layout.is_managed_layout {
                memory::copy(managed, native, layout.c_type.size as usize);
                return Ok(());
            }
            layout.members.iter().try_for_each(|member| {
                self.read(&member.form, native.add(member.native_offset), managed.add(member.managed_offset))
            })
        }
    }

    pub unsafe fn free_fields(&mut self, layout: &Layout, native: *mut u8) -> Result<()> {
        // SAFETY: each member lies at its offset.
        layout
            .members
            .iter()
            .try_for_each(|member| unsafe { self.free(&member.form, native.add(member.native_offset)) })
    }
}

/// Elements.
impl Converter<'_> {
    pub fn new_array(&self, elements: &Elements) -> Result<Object> {
        match elements.array.kind {
            TypeKind::Vector(_) => self.thread.new_vector(elements.array, elements.count as isize),
            _ => refuse(format!("A '{}' cannot be made from native memory, which has no dimensions.", elements.array)),
        }
    }

    /// C has `room` bytes for them.
    pub unsafe fn write_elements(
        &mut self,
        elements: &Elements,
        array: Object,
        native: *mut u8,
        room: usize,
    ) -> Result<()> {
        if array.length() < elements.count {
            let message = "Type could not be marshaled because the length of an embedded array instance does not match the declared length in the layout.";
            return Err(Error::raise("System.ArgumentException", message));
        }
        // SAFETY: both sides have that many elements.
        unsafe {
            match &*elements.form {
                Form::Bits(ty) => memory::copy(native, first_of(array), elements.count * ty.size() as usize),
                Form::AnsiChar => {
                    let text =
                        String::from_utf16_lossy(std::slice::from_raw_parts(first_of(array).cast(), elements.count));
                    if text.len() > room {
                        let message = "The characters do not fit their ByValArray field as UTF-8.";
                        return Err(Error::raise("System.Runtime.InteropServices.COMException", message));
                    }
                    native.copy_from(text.as_ptr(), text.len());
                }
                form => elements
                    .pairs(array, native)?
                    .try_for_each(|(managed, native)| self.write(form, managed, native))?,
            }
        }
        Ok(())
    }

    pub unsafe fn read_elements(&mut self, elements: &Elements, native: *const u8, array: Object) -> Result<()> {
        // SAFETY: both sides have that many elements, and no text has more characters than bytes.
        unsafe {
            match &*elements.form {
                Form::Bits(ty) => memory::copy(first_of(array), native, elements.count * ty.size() as usize),
                Form::AnsiChar => {
                    let text = from_utf8(std::slice::from_raw_parts(native, elements.count));
                    memory::copy(first_of(array), text.as_ptr().cast(), size_of_val(&*text));
                }
                form => elements
                    .pairs(array, native.cast_mut())?
                    .try_for_each(|(managed, native)| self.read(form, native, managed))?,
            }
        }
        Ok(())
    }

    pub unsafe fn free_elements(&mut self, elements: &Elements, native: *mut u8) -> Result<()> {
        if !matches!(*elements.form, Form::Text(_) | Form::Bstr(_) | Form::Struct(_)) {
            return Ok(());
        }
        let size = elements.form.c_type()?.size as usize;
        // SAFETY: C has that many elements.
        (0..elements.count).try_for_each(|index| unsafe { self.free(&elements.form, native.add(index * size)) })
    }
}
