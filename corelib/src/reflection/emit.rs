//! `AssemblyBuilder` and `TypeBuilder`: each call adds rows to the draft metadata of a dynamic assembly.
//!
//! The loader reads a draft as it reads a file, so a built type is like any other once it is created.

use super::assembly_names::NameParts;
use super::contexts::{announce, context_of};
use super::objects::{assembly_object, module_object};
use super::pseudo_attributes;
use crate::arguments::{ObjectSlot, Out, QCall, Utf16};
use ilrun_metadata::Value::{Bytes, Number, Text, Token as Row};
use ilrun_metadata::flags::{fields, methods, params};
use ilrun_metadata::{Blob, Clause, Draft, Element, MethodBody, Table, Token, Value, translate_signature};
use ilrun_vm::{Assembly, AssemblyName, Error, LoadContext, MappedImage, Method, Pin, Result, Ty};
use std::hash::{BuildHasher, RandomState};

const RUN_AND_COLLECT: u32 = 9;
/// The flags that the runtime sets, and a builder cannot.
const RESERVED_IN_METHOD: u32 = 0xD000;
const RESERVED_IN_PROPERTY: u32 = 0xF400;
const RESERVED_IN_EVENT: u32 = 0x0400;
pub const GLOBALS: &str = "<Module>";

type Module = QCall<Assembly>;

natives! {
    qcall {
        fn AppDomain_CreateDynamicAssembly(
            thread, context: ObjectSlot, name: Out<NameParts>, hash_algorithm: u32, access: u32, result: ObjectSlot,
        ) -> Result<()> {
            let file = MappedImage::from_draft(new_draft(&name.get().name(), hash_algorithm)?);
            let context = context_of(context.get())?.unwrap_or(LoadContext::DEFAULT);
            let own = if access == RUN_AND_COLLECT { thread.new_lifetime()? } else { Pin::default() };
            own.lifetime().release();
            let _of_context = thread.runtime().pin_context(context)?;
            let assembly = thread.runtime().add_unnamed_assembly(context, own.lifetime(), file.into())?;
            assembly_object(announce(thread, assembly)?).map(|assembly| result.set(assembly))
        }

        fn TypeBuilder_DefineType(
            module: Module, full_name: Utf16, parent: Token, flags: u32, enclosing: Token, interfaces: Out<Token>,
        ) -> Result<Token> {
            let (draft, full_name) = (draft_of(&module)?, text(full_name));
            let ty = define_type(draft, &full_name, flags, parent);
            if !enclosing.is_nil() {
                draft.add(Table::NestedClass, ty, &[Row(ty), Row(enclosing)]);
            }
            for interface in listed(interfaces) {
                draft.add(Table::InterfaceImpl, ty, &[Row(ty), Row(interface)]);
            }
            Ok(ty)
        }

        fn TypeBuilder_DefineGenericParam(
            module: Module, name: Utf16, owner: Token, flags: u32, position: u32, constraints: Out<Token>,
        ) -> Result<Token> {
            let parameter = add(
                module,
                Table::GenericParam,
                owner,
                &[Number(position), Number(flags), Row(owner), Text(&text(name))],
            )?;
            for constraint in listed(constraints) {
                add(module, Table::GenericParamConstraint, parameter, &[Row(parameter), Row(constraint)])?;
            }
            Ok(parameter)
        }

        fn TypeBuilder_SetParentType(module: Module, ty: Token, parent: Token) -> Result<()> {
            Ok(draft_of(&module)?.update(ty, "extends", |_| parent.0)?)
        }

        fn TypeBuilder_AddInterfaceImpl(module: Module, ty: Token, interface: Token) -> Result<()> {
            add(module, Table::InterfaceImpl, ty, &[Row(ty), Row(interface)]).map(drop)
        }

        fn TypeBuilder_SetClassLayout(module: Module, ty: Token, packing: u32, size: u32) -> Result<()> {
            add(module, Table::ClassLayout, ty, &[Number(packing), Number(size), Row(ty)]).map(drop)
        }

        fn TypeBuilder_DefineField(
            module: Module, ty: Token, name: Utf16, start: Out<u8>, length: u32, flags: u32,
        ) -> Result<Token> {
            let name = text(name);
            let special = if name == "value__" { fields::SPECIAL_NAME | fields::RT_SPECIAL_NAME } else { 0 };
            add(
                module,
                Table::Field,
                member_owner(module, ty)?,
                &[Number(flags | u32::from(special)), Text(&name), blob(start, length)],
            )
        }

        fn TypeBuilder_SetFieldLayoutOffset(module: Module, field: Token, offset: u32) -> Result<()> {
            if offset == u32::MAX {
                return Err(Error::plain("System.ArgumentException"));
            }
            add(module, Table::FieldLayout, field, &[Number(offset), Row(field)]).map(drop)
        }

        fn ModuleBuilder_SetFieldRVAContent(module: Module, field: Token, start: Out<u8>, length: u32) -> Result<()> {
            // SAFETY: CoreLib passed the address of that many.
            let mut data = unsafe { start.slice(length as usize) }.to_vec();
            data.resize(length as usize, 0);
            add(module, Table::FieldRva, field, &[Bytes(&data), Row(field)])?;
            set_flags(module, field, "flags", fields::HAS_FIELD_RVA)
        }

        fn TypeBuilder_DefineMethod(
            module: Module, ty: Token, name: Utf16, start: Out<u8>, length: u32, flags: u32,
        ) -> Result<Token> {
            let name = text(name);
            let special =
                if matches!(&*name, ".ctor" | ".cctor") { methods::SPECIAL_NAME | methods::RT_SPECIAL_NAME } else { 0 };
            let flags = unreserved(flags, RESERVED_IN_METHOD) | u32::from(special);
            let values = [Number(0), Number(0), Number(flags), Text(&name), blob(start, length)];
            add(module, Table::MethodDef, member_owner(module, ty)?, &values)
        }

        fn TypeBuilder_SetMethodImpl(module: Module, method: Token, flags: u32) -> Result<()> {
            Ok(draft_of(&module)?.update(method, "impl_flags", |_| flags)?)
        }

        fn TypeBuilder_SetParamInfo(
            module: Module, method: Token, sequence: u32, flags: u32, name: Utf16,
        ) -> Result<Token> {
            add(module, Table::Param, method, &[Number(flags), Number(sequence), Text(&text(name))])
        }

        fn TypeBuilder_SetMethodIL(
            module: Module, method: Token, init_locals: bool, code: Out<u8>, code_size: u32, locals: Out<u8>,
            locals_size: u32, max_stack: u32, handlers: Out<EmittedHandler>, handler_count: u32, _fixups: Out<u32>,
            _fixup_count: u32,
        ) -> Result<()> {
            // CoreLib calls this for abstract methods too.
            if code_size == 0 {
                return Ok(());
            }
            let draft = draft_of(&module)?;
            // SAFETY: CoreLib passed the address of that many.
            let has_locals = unsafe { locals.slice(locals_size as usize) }.get(1).is_some_and(|&count| count > 0);
            // SAFETY: CoreLib passed the address of that many.
            let clauses = unsafe { handlers.slice(handler_count as usize) }.iter().map(|handler| handler.clause(code_size));
            let address = draft.store_body(&MethodBody {
                // SAFETY: CoreLib passed the address of that many.
                code: unsafe { code.slice(code_size as usize) },
                max_stack: max_stack as u16,
                init_locals,
                locals: if has_locals {
                    draft.add(Table::StandAloneSig, Token::NIL, &[blob(locals, locals_size)])
                } else {
                    Token::NIL
                },
                clauses: clauses.collect::<Result<_>>()?,
            });
            Ok(draft.update(method, "rva", |_| address)?)
        }

        fn TypeBuilder_SetPInvokeData(
            module: Module, library: Utf16, name: Utf16, method: Token, flags: u32,
        ) -> Result<()> {
            let library = add(module, Table::ModuleRef, Token::NIL, &[Text(&text(library))])?;
            add(module, Table::ImplMap, method, &[Number(flags), Row(method), Text(&text(name)), Row(library)])
                .map(drop)
        }

        fn TypeBuilder_DefineMethodImpl(module: Module, ty: Token, body: Token, declaration: Token) -> Result<()> {
            add(module, Table::MethodImpl, ty, &[Row(ty), Row(body), Row(declaration)]).map(drop)
        }

        fn TypeBuilder_DefineProperty(
            module: Module, ty: Token, name: Utf16, flags: u32, start: Out<u8>, length: u32,
        ) -> Result<Token> {
            let values = [Number(unreserved(flags, RESERVED_IN_PROPERTY)), Text(&text(name)), blob(start, length)];
            add(module, Table::Property, Token::new(Table::PropertyMap, ty.row()), &values)
        }

        fn TypeBuilder_DefineEvent(
            module: Module, ty: Token, name: Utf16, flags: u32, handler: Token,
        ) -> Result<Token> {
            add(
                module,
                Table::Event,
                Token::new(Table::EventMap, ty.row()),
                &[Number(unreserved(flags, RESERVED_IN_EVENT)), Text(&text(name)), Row(handler)],
            )
        }

        fn TypeBuilder_DefineMethodSemantics(module: Module, owner: Token, role: u32, method: Token) -> Result<()> {
            add(module, Table::MethodSemantics, owner, &[Number(role), Row(method), Row(owner)]).map(drop)
        }

        fn TypeBuilder_SetConstantValue(module: Module, owner: Token, element: u32, value: Out<u8>) -> Result<()> {
            define_constant(module, owner, element, value)
        }

        fn TypeBuilder_DefineCustomAttribute(
            module: Module, owner: Token, constructor: Token, start: Out<u8>, length: u32,
        ) -> Result<()> {
            // SAFETY: CoreLib passed the address of that many.
            let value = unsafe { start.slice(length as usize) };
            if !pseudo_attributes::apply(module.0.image(), draft_of(&module)?, owner, constructor, value)? {
                add(module, Table::CustomAttribute, owner, &[Row(owner), Row(constructor), blob(start, length)])?;
            }
            Ok(())
        }

        fn TypeBuilder_TermCreateClass(thread, module: Module, ty: Token, result: ObjectSlot) -> Result<()> {
            let token = member_owner(module, ty)?;
            draft_of(&module)?.finish(token);
            result.set(module.0.type_def(token.row())?.object()?);
            if ty.is_nil() { module_object(module.0)?.on(thread).set("m_runtimeType", result.get()) } else { Ok(()) }
        }

        fn TypeBuilder_DefineMethodSpec(module: Module, method: Token, start: Out<u8>, length: u32) -> Result<Token> {
            refer(module, Table::MethodSpec, &[Row(method), blob(start, length)])
        }

        fn TypeBuilder_GetTokenFromSig(module: Module, start: Out<u8>, length: u32) -> Result<Token> {
            refer(module, Table::StandAloneSig, &[blob(start, length)])
        }

        fn ModuleBuilder_GetTokenFromTypeSpec(module: Module, start: Out<u8>, length: u32) -> Result<Token> {
            refer(module, Table::TypeSpec, &[blob(start, length)])
        }

        fn ModuleBuilder_GetStringConstant(module: Module, start: Out<u8>, length: u32) -> Result<Token> {
            const USER_STRING: u32 = 0x7000_0000;
            Ok(Token(USER_STRING | draft_of(&module)?.store(blob(start, 2 * length))))
        }

        fn ModuleBuilder_GetTypeRef(module: Module, escaped: Utf16, home: Module, enclosing: Token) -> Result<Token> {
            let scope = if enclosing.is_nil() { assembly_ref(module, home.0)? } else { enclosing };
            let full_name = unescaped(&text(escaped));
            let (namespace, name) = split_name(&full_name);
            refer(module, Table::TypeRef, &[Row(scope), Text(name), Text(namespace)])
        }

        fn ModuleBuilder_GetMemberRef(module: Module, home: Module, parent: Token, member: Token) -> Result<Token> {
            import_member(module, parent, home.0, member)
        }

        fn ModuleBuilder_GetMemberRefOfMethodInfo(module: Module, parent: Token, method: Method) -> Result<Token> {
            import_member(module, parent, method.owner.assembly, method.token())
        }

        fn ModuleBuilder_GetMemberRefOfFieldInfo(
            module: Module, parent: Token, owner: QCall<Ty>, field: Token,
        ) -> Result<Token> {
            import_member(module, parent, owner.0.assembly, field)
        }

        fn ModuleBuilder_GetMemberRefFromSignature(
            module: Module, parent: Token, name: Utf16, start: Out<u8>, length: u32,
        ) -> Result<Token> {
            member_ref(module, parent, &text(name), blob(start, length))
        }

        fn ModuleBuilder_GetArrayMethodToken(
            module: Module, array: Token, name: Utf16, start: Out<u8>, length: u32,
        ) -> Result<Token> {
            member_ref(module, array, &text(name), blob(start, length))
        }
    }
}

/// CoreLib's `ExceptionHandler`.
#[repr(C)]
#[derive(Clone, Copy)]
struct EmittedHandler {
    class: u32,
    try_start: u32,
    try_end: u32,
    filter: u32,
    start: u32,
    end: u32,
    kind: u32,
}

impl EmittedHandler {
    fn clause(self, code_size: u32) -> Result<Clause> {
        const FILTER: u32 = 1;
        let (try_length, length) = (self.try_end.wrapping_sub(self.try_start), self.end.wrapping_sub(self.start));
        let words = [
            self.kind,
            self.try_start,
            try_length,
            self.start,
            length,
            if self.kind == FILTER { self.filter } else { self.class },
        ];
        Ok(Clause::parse(Blob::new(words.map(u32::to_le_bytes).as_flattened()), true, code_size)?)
    }
}

/// As on dotnet, all bits set means that no flags are given.
fn unreserved(flags: u32, reserved: u32) -> u32 {
    if flags == u32::MAX { 0 } else { flags & !reserved }
}

fn text(text: Utf16) -> String {
    text.text().unwrap_or_default()
}

fn blob<'a>(start: Out<u8>, length: u32) -> Value<'a> {
    // SAFETY: CoreLib passed the address of that many.
    Bytes(unsafe { start.slice(length as usize) })
}

/// The tokens in a list that ends with a nil one.
fn listed(tokens: Out<Token>) -> impl Iterator<Item = Token> {
    // SAFETY: CoreLib passed the address of that many.
    (1..).map_while(move |count| unsafe { tokens.slice(count) }.last().copied().filter(|token| !token.is_nil()))
}

fn split_name(full_name: &str) -> (&str, &str) {
    full_name.rsplit_once('.').filter(|(namespace, _)| !namespace.is_empty()).unwrap_or(("", full_name))
}

fn unescaped(name: &str) -> String {
    let mut characters = name.chars();
    std::iter::from_fn(|| {
        characters.next().and_then(|first| if first == '\\' { characters.next() } else { Some(first) })
    })
    .collect()
}

fn draft_of(module: &Module) -> Result<&Draft> {
    module.0.image().draft().ok_or_else(|| Error::plain("System.InvalidOperationException"))
}

fn add(module: Module, table: Table, owner: Token, values: &[Value]) -> Result<Token> {
    Ok(draft_of(&module)?.add(table, owner, values))
}

fn set_flags(module: Module, row: Token, column: &str, flags: impl Into<u32>) -> Result<()> {
    Ok(draft_of(&module)?.update(row, column, |old| old | flags.into())?)
}

/// The columns that the Assembly and AssemblyRef tables have in common.
fn name_values(name: &AssemblyName) -> Vec<Value<'_>> {
    let version = name.version.map(|part| Number(if part == AssemblyName::ANY_VERSION { 0 } else { part.into() }));
    let key = name.key.as_deref().filter(|_| name.flags & ilrun_metadata::flags::assemblies::PUBLIC_KEY != 0);
    let rest = [
        Number(name.flags),
        Bytes(key.unwrap_or_default()),
        Text(&name.name),
        Text(name.culture.as_deref().unwrap_or_default()),
    ];
    [version, rest].concat()
}

fn new_draft(name: &AssemblyName, hash_algorithm: u32) -> Result<Draft> {
    const SHA1: u32 = 0x8004;
    if name.name.is_empty() {
        return Err(Error::raise("System.ArgumentException", "AssemblyName.Name cannot be null or an empty string."));
    }
    let (draft, random) = (Draft::default(), RandomState::new());
    let mvid = [0, 1].map(|half| random.hash_one(half).to_le_bytes());
    draft.add(
        Table::Module,
        Token::NIL,
        &[Number(0), Text("RefEmit_InMemoryManifestModule"), Bytes(mvid.as_flattened())],
    );
    let algorithm = Number(if hash_algorithm == 0 { SHA1 } else { hash_algorithm });
    draft.add(Table::Assembly, Token::NIL, &[&[algorithm][..], &name_values(name)].concat());
    draft.finish(define_type(&draft, GLOBALS, 0, Token::NIL));
    Ok(draft)
}

/// Adds a type, and rows of the same number that list its properties and events.
fn define_type(draft: &Draft, full_name: &str, flags: u32, parent: Token) -> Token {
    let (namespace, name) = split_name(full_name);
    let ty = draft.add(Table::TypeDef, Token::NIL, &[Number(flags), Text(name), Text(namespace), Row(parent)]);
    draft.add(Table::PropertyMap, ty, &[Row(ty)]);
    draft.add(Table::EventMap, ty, &[Row(ty)]);
    ty
}

/// Global members, whose owner is nil, go to a second `<Module>`: the first is loaded before they are known.
fn member_owner(module: Module, ty: Token) -> Result<Token> {
    if !ty.is_nil() {
        return Ok(ty);
    }
    let image = module.0.image();
    let known = (2..=image.row_count(Table::TypeDef)).find(|&row| image.type_def_name(row).1 == GLOBALS.as_bytes());
    Ok(match known {
        Some(row) => Token::new(Table::TypeDef, row),
        None => define_type(draft_of(&module)?, GLOBALS, 0, Token::NIL),
    })
}

fn define_constant(module: Module, owner: Token, element: u32, value: Out<u8>) -> Result<()> {
    const PROPERTY_HAS_DEFAULT: u16 = 0x1000;
    let core = module.0.runtime().core();
    let size = match Element::from_byte(element as u8) {
        Some(Element::String) => {
            // SAFETY: CoreLib passed the address of that many.
            (1..).find(|&count| unsafe { value.slice(2 * count) }.ends_with(&[0, 0])).map_or(0, |count| 2 * count - 2)
        }
        other => other.and_then(|element| core.of_element(element)).map_or(0, |ty| ty.size() as usize),
    };
    // SAFETY: CoreLib passed the address of that many.
    let bytes = if value.is_null() { &[0; 4] } else { unsafe { value.slice(size) } };
    add(module, Table::Constant, owner, &[Number(element), Row(owner), Bytes(bytes)])?;
    let flag = match owner.table() {
        Some(Table::Field) => fields::HAS_DEFAULT,
        Some(Table::Param) => params::HAS_DEFAULT,
        _ => PROPERTY_HAS_DEFAULT,
    };
    set_flags(module, owner, "flags", flag)
}

/// The scope in which a TypeRef finds the types of `home`: that very assembly, whatever its name stands for.
fn assembly_ref(module: Module, home: Assembly) -> Result<Token> {
    if home == module.0 {
        return Ok(Token::new(Table::Module, 1));
    }
    let rows = 1..=module.0.image().row_count(Table::AssemblyRef);
    if let Some(row) = rows.into_iter().find(|&row| module.0.reference(row).is_ok_and(|known| known == home)) {
        return Ok(Token::new(Table::AssemblyRef, row));
    }
    let token = add(module, Table::AssemblyRef, Token::NIL, &name_values(&home.full_name()?))?;
    module.0.bind_reference(token.row(), home).map(|()| token)
}

/// The one row with these values, so that what is named twice has one token.
fn refer(module: Module, table: Table, values: &[Value]) -> Result<Token> {
    Ok(draft_of(&module)?.add_once(table, values))
}

fn member_ref(module: Module, parent: Token, name: &str, signature: Value) -> Result<Token> {
    refer(module, Table::MemberRef, &[Row(parent), Text(name), signature])
}

/// A MemberRef for a method or field that `home` defines.
fn import_member(module: Module, parent: Token, home: Assembly, member: Token) -> Result<Token> {
    let (name, signature) = match member.table() {
        Some(Table::Field) => home.image().field(member.row()).map(|row| (row.name, row.signature))?,
        _ => home.image().method_def(member.row()).map(|row| (row.name, row.signature))?,
    };
    let signature = translate_signature(signature, &mut |token| import_type(module, home, token))?;
    member_ref(module, parent, name, Bytes(&signature))
}

/// A token of the module for the type that a token of `home` stands for.
fn import_type(module: Module, home: Assembly, token: Token) -> Result<Token> {
    if home == module.0 {
        return Ok(token);
    }
    // A type that another builder has yet to create cannot be loaded, but it has a name.
    let (home, row) = match token.table() {
        Some(Table::TypeDef) => (home, token.row()),
        _ => home.scope().ty(token).map(|ty| (ty.assembly, ty.row))?,
    };
    let scope = match home.image().enclosing_type(row) {
        Some(outer) => import_type(module, home, Token::new(Table::TypeDef, outer))?,
        None => assembly_ref(module, home)?,
    };
    if home == module.0 {
        return Ok(Token::new(Table::TypeDef, row));
    }
    let definition = home.image().type_def(row)?;
    refer(module, Table::TypeRef, &[Row(scope), Text(definition.name), Text(definition.namespace)])
}
