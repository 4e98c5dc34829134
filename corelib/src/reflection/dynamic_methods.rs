//! `DynamicMethod`: a method whose IL and tokens come from a managed resolver.
//!
//! The body is copied, with every token resolved, when one of the program's threads first needs it. From
//! then on it is IL like any other, and the compiler's thread never calls the resolver.
//!
//! A method keeps alive the strings and the other dynamic methods that it names, so two that name each other stay.

use crate::arguments::{ObjectSlot, Out, QCall, Utf8};
use crate::gc::handles::Root;
use ilrun_gc::HandleKind;
use ilrun_metadata::{Blob, Clause, Opcode, Operand, Token, decode};
use ilrun_vm::{
    Assembly, Error, Field, Handler, HandlerKind, IlBody, Implementation, Member, Method, Object, Origin, Passed,
    Result, Rooted, Scope, Thread, Tokens, Ty,
};
use rustc_hash::FxHashMap;

natives! {
    "System.RuntimeMethodHandle" {
        fn IsDynamicMethod(method: Method) -> bool { matches!(method.origin, Origin::Dynamic(_)) }
        fn GetResolver(thread, method: Method) -> Option<Object> { method.resolver(thread) }
    }

    qcall {
        fn ModuleHandle_GetDynamicMethod(
            thread, module: QCall<Assembly>, name: Utf8, signature: Out<u8>, length: u32, resolver: ObjectSlot,
            result: ObjectSlot,
        ) -> Result<()> {
            // SAFETY: CoreLib wrote the signature from the handles of `RuntimeType`s.
            let signature = unsafe { module.0.scope().dynamic_signature(signature.slice(length as usize)) }?;
            let name = name.text().unwrap_or_default();
            let method = Method::new_dynamic(module.0.module_type()?, name, signature, resolver.object()?);
            let info = thread.method_handle(method)?;
            info.set("m_keepalive", resolver.get())?;
            result.set(info);
            Ok(())
        }

        /// Only the finalizer thread calls this, once the resolver has been collected.
        fn RuntimeMethodHandle_Destroy(thread, method: Method) {
            // SAFETY: nothing that outlasts a call keeps a collectible method without a hold, or without its resolver.
            unsafe { thread.release_dynamic(method) }
        }
    }
}

struct Resolved(FxHashMap<Token, Member>);

impl Tokens for Resolved {
    fn resolve(&self, token: Token) -> Result<Member> {
        self.0.get(&token).copied().ok_or_else(invalid)
    }
}

fn invalid() -> Error {
    Error::plain("System.InvalidProgramException")
}

pub fn dynamic_body(method: Method) -> Result<Implementation> {
    method.runtime().with_current_thread(|thread| {
        let (thread, object) =
            thread.and_then(|thread| Some((thread, method.resolver(thread)?))).ok_or_else(invalid)?;
        let resolver = Resolver { thread, method, object, scope: method.owner.assembly.scope() };
        // Whoever prepares a method may drop an error, so an exception must not be left under way.
        match thread.catching(|| Ok(resolver.body()))? {
            Ok(Err(Error::Unwinding)) | Err(_) => Err(invalid()),
            Ok(body) => body.map(Implementation::Il),
        }
    })
}

/// A `DynamicResolver`.
struct Resolver<'a> {
    thread: &'a Thread,
    method: Method,
    object: Object,
    scope: Scope<'a>,
}

impl Resolver<'_> {
    fn call<T>(&self, name: &str, passed: &[Passed], call: fn(&Thread, Method, &[Passed]) -> Result<T>) -> Result<T> {
        let method = self.object.ty().find_method(name, passed.len() as u32)?;
        call(self.thread, method, &[&[self.object.into()], passed].concat())
    }

    fn call_for_bytes(&self, name: &str, passed: &[Passed]) -> Result<Vec<u8>> {
        let Some(array) = self.call(name, passed, Thread::call_for_object)? else { return Ok(Vec::new()) };
        assert!(array.ty().element_type() == Some(self.thread.runtime().core().u8), "{name} returns no bytes");
        // SAFETY: just checked, and the resolver does not change what it has baked.
        Ok(unsafe { array.elements() }.to_vec())
    }

    fn body(&self) -> Result<IlBody> {
        let [mut stack_size, mut init_locals, mut clause_count] = [0_u32; 3];
        // SAFETY: the parameters are each a `ref int`.
        let outputs = [&raw mut stack_size, &raw mut init_locals, &raw mut clause_count]
            .map(|output| unsafe { Passed::pointer(output) });
        let code = self.call_for_bytes("GetCodeInfo", &outputs)?;
        let locals = match self.call_for_bytes("GetLocalsSignature", &[])? {
            signature if signature.is_empty() => Vec::new(),
            // SAFETY: CoreLib wrote the signature from the handles of `RuntimeType`s.
            signature => unsafe { self.scope.dynamic_locals(&signature) }?,
        };
        let class = |token| if let Member::Type(ty) = self.member(token)? { Ok(ty) } else { Err(invalid()) };
        let handlers = Handler::for_clauses(self.clauses(clause_count, code.len() as u32)?, class)?;
        let tokens = Box::new(self.tokens_in(&code)?);
        let caught =
            handlers.iter().filter_map(|it| if let HandlerKind::Catch(ty) = it.kind { Some(ty) } else { None });
        let types = locals.iter().map(|local| local.ty).chain(caught).map(Member::Type);
        types.chain(tokens.0.values().copied()).for_each(|named| self.method.will_name(named, self.object));
        Ok(IlBody {
            code: code.into(),
            locals,
            init_locals: init_locals != 0,
            handlers,
            tokens: Some(tokens),
            is_stub: false,
            has_loaded: false,
        })
    }

    fn clauses(&self, count: u32, code_size: u32) -> Result<Vec<Clause>> {
        const FAT_SECTION: u8 = 0x40;
        let parse = |bytes: &[u8], is_fat| Clause::parse(Blob::new(bytes), is_fat, code_size).map_err(|_| invalid());
        if let [kind, _, _, _, table @ ..] = &self.call_for_bytes("GetRawEHInfo", &[])?[..] {
            let is_fat = kind & FAT_SECTION != 0;
            return table
                .chunks_exact(if is_fat { 24 } else { 12 })
                .take(count as usize)
                .map(|row| parse(row, is_fat))
                .collect();
        }
        let ask = |index| {
            let mut words = [0_u32; 6];
            // SAFETY: it fills in a clause of six words.
            self.call("GetEHInfo", &[u32::into(index), unsafe { Passed::pointer(words.as_mut_ptr()) }], Thread::call)?;
            parse(words.map(u32::to_le_bytes).as_flattened(), true)
        };
        (0..count).map(ask).collect()
    }

    fn tokens_in(&self, code: &[u8]) -> Result<Resolved> {
        let (mut members, mut offset) = (FxHashMap::default(), 0);
        while (offset as usize) < code.len() {
            let instruction = decode(code, offset).map_err(|_| invalid())?;
            let token = instruction.token();
            if instruction.opcode.operand() == Operand::Token && !members.contains_key(&token) {
                let member = match instruction.opcode {
                    Opcode::Ldstr => self.string(token),
                    Opcode::Calli => self.signature(token),
                    _ => self.member(token),
                };
                members.insert(token, member?);
            }
            offset = instruction.next;
        }
        Ok(Resolved(members))
    }

    fn string(&self, token: Token) -> Result<Member> {
        let text = self.call("GetStringLiteral", &[token.0.into()], Thread::call_for_object)?.ok_or_else(invalid)?;
        let text = self.thread.runtime().interned(text.chars()).map_or(text, |known| known.on(self.thread));
        self.method.keep(Root::new(HandleKind::Strong, text));
        // SAFETY: the method has a handle for it.
        Ok(Member::Object(unsafe { Rooted::new(text) }))
    }

    fn signature(&self, token: Token) -> Result<Member> {
        let bytes = self.call_for_bytes("ResolveSignature", &[token.0.into(), 0_u32.into()])?;
        // SAFETY: CoreLib wrote the signature from the handles of `RuntimeType`s.
        Ok(Member::Signature(self.method.keep(unsafe { self.scope.dynamic_signature(&bytes) }?)))
    }

    fn member(&self, token: Token) -> Result<Member> {
        let [mut ty, mut method, mut field] = [0_usize; 3];
        // SAFETY: the parameters are each an `out IntPtr`.
        let [a, b, c] = [&raw mut ty, &raw mut method, &raw mut field].map(|output| unsafe { Passed::pointer(output) });
        self.call("ResolveToken", &[token.0.into(), a, b, c], Thread::call)?;
        // SAFETY: the resolver gives a handle of each kind, or zero.
        let (ty, method, field) =
            unsafe { (Ty::from_handle(ty), Method::from_address(method), Field::from_address(field)) };
        // A running caller does not keep its own resolver alive, which names the callee's.
        if let Some(resolver) =
            method.filter(|&callee| callee != self.method).and_then(|callee| callee.resolver(self.thread))
        {
            self.method.keep(Root::new(HandleKind::Strong, resolver));
        }
        method.map(Member::Method).or(field.map(Member::Field)).or(ty.map(Member::Type)).ok_or_else(invalid)
    }
}
