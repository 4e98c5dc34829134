//! A method with all its generic arguments known, and what implements it.
//!
//! A method's address is its function pointer. Its first word is where compiled code enters it: a stub
//! into the runtime at first, and its own machine code after tier-up.

use crate::arena::{OncePtr, Ptr};
use crate::collectible::Collectible;
use crate::memo::Memo;
use crate::once_any::OnceAny;
use crate::types::dispatch::UNASSIGNED;
use crate::{
    Error, Lifetime, Native, Result, Runtime, Scalar, Scope, Sharing, Signature, Symbol, Tokens, Ty, arch, stubs,
};
use ilrun_metadata::flags::{method_impls, methods};
use ilrun_metadata::{Clause, ClauseKind, MethodBody, Table, Token};
use once_cell::race::OnceBox;
use std::borrow::Cow;
use std::fmt;
use std::mem::offset_of;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

pub type Method = Ptr<MethodData>;

#[repr(C)]
pub struct MethodData {
    entry: AtomicUsize,
    /// The interpreter's code, as long as calls should be interpreted. Otherwise zero.
    interpreted: AtomicUsize,
    /// The address of the words that its template's machine code needs, once it has run that. Of an import, that of its
    /// C function, once compiled code may call that by the short way.
    table: AtomicUsize,
    pub owner: Ty,
    /// In the MethodDef table; zero for a method that the runtime made.
    pub row: u32,
    pub flags: u16,
    pub impl_flags: u16,
    pub origin: Origin,
    pub lifetime: Lifetime,
    name: &'static str,
    extras: OnceBox<Extras>,
    signature: OncePtr<Signature>,
    implementation: OnceBox<Implementation>,
    /// Its word in dispatch tables, or [`UNASSIGNED`].
    pub(crate) dispatch: AtomicU32,
    /// Set once the front end has seen from its IL that calls of it cannot be spliced.
    pub is_never_spliced: AtomicBool,
    was_called: AtomicBool,
    has_blanks: bool,
    sharing: AtomicU8,
    /// What the front end made of the method.
    pub ir: OnceAny,
    /// What the interpreter made of that.
    pub bytecode: OnceAny,
}

// A large program has tens of thousands, and the allocator's next size is a quarter more.
const _: () = assert!(size_of::<MethodData>() <= 128);

/// What most methods lack.
#[derive(Default)]
struct Extras {
    /// In place of a name that outlasts the method.
    own_name: Option<Box<str>>,
    arguments: Box<[Ty]>,
    /// The stubs that call it, by name.
    stubs: Memo<(&'static str, Method)>,
    collectible: OncePtr<Collectible>,
}

impl Extras {
    fn with_arguments(arguments: Box<[Ty]>) -> OnceBox<Extras> {
        let extras = (!arguments.is_empty()).then(|| Box::new(Extras { arguments, ..Extras::default() }));
        extras.map(OnceBox::with_value).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A row of metadata. If it is generic, its arguments are its own parameters.
    Definition,
    /// An instantiation of this generic method.
    Instance(Method),
    /// The IL of this synchronized method, which itself only takes the lock.
    Unsynchronized(Method),
    /// Calls this method of a struct on a box.
    Unboxing(Method),
    /// `Get`, `Set` or `Address` of an array type, which the front end expands.
    ArrayAccessor,
    /// A `DynamicMethod`.
    Dynamic(Resolver),
    Generated,
}

/// The weak handle of a `DynamicResolver`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Resolver(pub(crate) ilrun_gc::Handle);

pub enum Implementation {
    Il(IlBody),
    Native(Native),
}

/// IL with the types of its locals and handlers loaded.
pub struct IlBody {
    pub code: crate::IlBytes,
    pub locals: Vec<Local>,
    pub init_locals: bool,
    /// Inner ones first.
    pub handlers: Vec<Handler>,
    /// Resolves its tokens, if they are not those of the method's own metadata.
    pub tokens: Option<Box<dyn Tokens + Send + Sync>>,
    /// Whether stack traces leave it out.
    pub is_stub: bool,
    /// Whether finding those types has loaded an assembly.
    pub has_loaded: bool,
}

impl IlBody {
    /// Whether a stack walk needs it: for its handlers, or to know that it is a stub.
    pub fn is_needed_by_frames(&self) -> bool {
        self.is_stub || !self.handlers.is_empty()
    }
}

#[derive(Clone, Copy)]
pub struct Local {
    pub ty: Ty,
    pub pinned: bool,
}

#[derive(Clone)]
pub struct Handler {
    pub kind: HandlerKind,
    pub protected: Range<u32>,
    pub body: Range<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HandlerKind {
    Catch(Ty),
    /// With the IL offset of the filter.
    Filter(u32),
    Finally,
    Fault,
}

impl Handler {
    /// The handlers for a body's clauses, given a way to load the types that they catch.
    pub fn for_clauses(clauses: Vec<Clause>, mut class: impl FnMut(Token) -> Result<Ty>) -> Result<Vec<Handler>> {
        let convert = |clause: Clause| {
            let kind = match clause.kind {
                ClauseKind::Catch(token) => HandlerKind::Catch(class(token)?),
                ClauseKind::Filter(offset) => HandlerKind::Filter(offset),
                ClauseKind::Finally => HandlerKind::Finally,
                ClauseKind::Fault => HandlerKind::Fault,
            };
            Ok(Handler { kind, protected: clause.try_range, body: clause.handler_range })
        };
        clauses.into_iter().map(convert).collect()
    }
}

impl MethodData {
    pub const TABLE_OFFSET: u32 = offset_of!(MethodData, table) as u32;
    pub const C_FUNCTION_OFFSET: u32 = Self::TABLE_OFFSET;
    /// Holds the 32-bit index of a virtual method's [word](Method::dispatch), once that has been asked for.
    pub const DISPATCH_OFFSET: u32 = offset_of!(MethodData, dispatch) as u32;

    fn new(owner: Ty, origin: Origin, name: &'static str, flags: u16) -> MethodData {
        MethodData {
            entry: arch::runtime_entry().into(),
            interpreted: 0.into(),
            table: 0.into(),
            owner,
            row: 0,
            flags,
            impl_flags: 0,
            origin,
            lifetime: owner.lifetime,
            name,
            extras: OnceBox::new(),
            signature: OncePtr::default(),
            implementation: OnceBox::new(),
            dispatch: UNASSIGNED.into(),
            is_never_spliced: false.into(),
            was_called: false.into(),
            has_blanks: owner.has_blanks(),
            sharing: (Sharing::Undecided as u8).into(),
            ir: OnceAny::default(),
            bytecode: OnceAny::default(),
        }
    }

    pub(crate) fn generated(
        owner: Ty,
        name: Cow<'static, str>,
        origin: Origin,
        signature: Signature,
        implementation: Option<Implementation>,
    ) -> MethodData {
        let flags = methods::PUBLIC | if signature.has_this { 0 } else { methods::STATIC };
        let tokens = if let Some(Implementation::Il(il)) = &implementation { il.tokens.as_deref() } else { None };
        let named = tokens.map_or(&[][..], |tokens| tokens.members());
        let lifetime =
            named.iter().map(|it| it.lifetime()).fold(owner.lifetime.join(signature.lifetime()), Lifetime::join);
        let has_blanks =
            owner.has_blanks() || signature.has_blanks() || named.iter().any(|&it| Symbol::from(it).has_blanks());
        let implementation = implementation.map(|known| OnceBox::with_value(Box::new(known))).unwrap_or_default();
        let signature = owner.runtime().share(signature).into();
        let (name, extras) = match name {
            Cow::Borrowed(name) => (name, OnceBox::new()),
            Cow::Owned(name) => {
                ("", OnceBox::with_value(Box::new(Extras { own_name: Some(name.into()), ..Extras::default() })))
            }
        };
        let data = MethodData::new(owner, origin, name, flags);
        MethodData { signature, implementation, lifetime, extras, has_blanks, ..data }
    }

    pub(crate) fn from_metadata(owner: Ty, row: u32) -> Result<MethodData> {
        const GENERIC: u8 = 0x10;
        // SAFETY: the method lends its name only for a borrow, and ends with its assembly.
        let method = unsafe { owner.assembly.file.lasting_image() }.method_def(row)?;
        let mut data = MethodData::new(owner, Origin::Definition, method.name, method.flags);
        (data.row, data.impl_flags) = (row, method.impl_flags);
        if method.signature.first().is_some_and(|convention| convention & GENERIC != 0) {
            data.extras = Extras::with_arguments(owner.assembly.declare_parameters(Token::new(Table::MethodDef, row))?);
            data.arguments().iter().try_for_each(|parameter| parameter.load().map(drop))?;
        }
        Ok(data)
    }

    #[inline]
    pub fn runtime(&self) -> &Runtime {
        self.owner.runtime()
    }

    #[inline]
    pub fn name(&self) -> &str {
        self.extras.get().and_then(|extras| extras.own_name.as_deref()).unwrap_or(self.name)
    }

    pub fn token(&self) -> Token {
        Token::new(Table::MethodDef, self.row)
    }

    #[inline]
    pub fn arguments(&self) -> &[Ty] {
        self.extras.get().map_or(&[], |extras| &extras.arguments)
    }

    /// The stubs that call it, by name.
    #[inline]
    pub(crate) fn stubs(&self) -> impl Iterator<Item = (&'static str, Method)> {
        self.extras.get().into_iter().flat_map(|extras| extras.stubs.entries())
    }

    #[inline]
    pub(crate) fn stub_memo(&self) -> &Memo<(&'static str, Method)> {
        &self.extras.get_or_init(Box::default).stubs
    }

    /// What it is freed with, if it is a dynamic method or a stub of one.
    #[inline]
    pub(crate) fn collectible(&self) -> Option<Ptr<Collectible>> {
        if self.row == 0 { self.extras.get()?.collectible.get() } else { None }
    }

    pub(crate) fn set_collectible(&self, owner: Ptr<Collectible>) {
        _ = self.extras.get_or_init(Box::default).collectible.get_or_make(|| Ok(owner));
    }

    /// Empty for a method that the runtime made.
    pub fn signature_blob(&self) -> &[u8] {
        self.owner.assembly.image().method_signature(self.row)
    }

    /// Gives meaning to the tokens and signatures in this method.
    pub fn scope(&self) -> Scope<'_> {
        Scope { method_arguments: self.arguments(), ..self.owner.scope() }
    }

    #[inline]
    pub fn signature(&self) -> Result<&Signature> {
        self.signature.lend_or_make(|| {
            let this = if self.owner.is_value_type() { Scalar::ByRef } else { Scalar::Ref };
            Ok(self.runtime().share(self.scope().method_signature(self.signature_blob(), this)?))
        })
    }

    /// The memory that it takes, without its signature and what the tiers have made of it.
    pub fn bytes(&self) -> usize {
        let implementation = self.implementation.get().map_or(0, |known| match known {
            Implementation::Il(il) => size_of_val(known) + size_of_val(&*il.locals) + size_of_val(&*il.handlers),
            Implementation::Native(_) => size_of_val(known),
        });
        size_of::<MethodData>()
            + self.extras.get().map_or(0, size_of_val)
            + size_of_val(self.arguments())
            + implementation
    }
}

impl Method {
    /// Makes a method that no metadata describes. Only array accessors and dynamic methods may lack a body.
    pub fn generate(
        owner: Ty,
        name: impl Into<Cow<'static, str>>,
        origin: Origin,
        signature: Signature,
        implementation: Option<Implementation>,
    ) -> Method {
        let data = MethodData::generated(owner, name.into(), origin, signature, implementation);
        data.lifetime.keep(owner.runtime(), data)
    }

    /// Another method for the same row of metadata.
    fn variant(self, origin: Origin, arguments: Box<[Ty]>) -> Method {
        let data = MethodData::new(self.owner, origin, self.name, self.flags);
        let (row, impl_flags) = (self.row, self.impl_flags);
        let lifetime = self.lifetime.join_types(&arguments);
        let has_blanks = data.has_blanks || arguments.iter().any(|argument| argument.has_blanks());
        let extras = Extras::with_arguments(arguments);
        lifetime.keep(self.runtime(), MethodData { row, impl_flags, extras, lifetime, has_blanks, ..data })
    }

    /// This generic method with the given arguments. Constraints are not checked.
    pub fn instantiate(self, arguments: &[Ty]) -> Result<Method> {
        let definition = self.generic_definition();
        if arguments.len() != definition.arguments().len() {
            return Err(Error::bad_image(format!(
                "'{definition}' was used with the wrong number of generic arguments."
            )));
        }
        if arguments == definition.arguments() {
            return Ok(definition);
        }
        let mut instances = self.runtime().generic_methods.lock();
        let instance = instances.entry((definition, arguments.into()));
        Ok(*instance.or_insert_with(|| definition.variant(Origin::Instance(definition), arguments.into())))
    }

    /// A hash of its name that every process agrees on.
    pub fn key(self) -> u64 {
        let behind = (self.row == 0).then(|| stubs::opened_by(self).unwrap_or(self.unwrapped()));
        let made = behind.map(|behind| (self.name(), (behind != self).then(|| behind.key())));
        crate::symbol::key_from(
            (self.owner.key(), self.row, std::mem::discriminant(&self.origin), made),
            self.arguments(),
        )
    }

    /// Whether its IL follows from the assemblies alone. What a host or an `UnsafeAccessor` supplies does not.
    pub fn has_portable_body(self) -> bool {
        let is_supplied = || self.row != 0 && !self.owner.assembly.is_corelib() && !self.owner.is_delegate();
        let il = self.known_il().or_else(|| self.ir.is_set().then(|| self.il())?);
        il.is_some_and(|il| il.tokens.is_none() || !is_supplied())
    }

    /// Whether it can be run from stored code without a look at its IL, and nobody could tell.
    pub fn can_do_without_il(self) -> bool {
        self.known_il().is_none_or(|il| il.tokens.is_none() && !il.is_needed_by_frames() && !il.has_loaded)
    }

    /// Spares it the reading of its signature.
    ///
    /// # Safety
    /// This is the one that it has.
    pub unsafe fn assume_signature(self, signature: Ptr<Signature>) {
        // A scout cannot read one that names a facade which the program has yet to load.
        debug_assert!(self.shared_signature().ok().is_none_or(|own| own == signature), "{self} has another signature");
        _ = self.signature.get_or_make(|| Ok(signature));
    }

    /// The method without its own generic arguments. Its owner keeps its.
    pub fn generic_definition(self) -> Method {
        if let Origin::Instance(definition) = self.origin { definition } else { self }
    }

    /// The method that the program knows: the one behind a stub that stands for it.
    pub fn unwrapped(self) -> Method {
        if let Origin::Unsynchronized(method) | Origin::Unboxing(method) = self.origin { method } else { self }
    }

    #[inline]
    pub fn is_static(self) -> bool {
        self.flags & methods::STATIC != 0
    }

    pub fn is_virtual(self) -> bool {
        self.flags & methods::VIRTUAL != 0
    }

    pub fn is_final(self) -> bool {
        self.flags & methods::FINAL != 0
    }

    pub fn is_abstract(self) -> bool {
        self.flags & methods::ABSTRACT != 0
    }

    pub fn is_constructor(self) -> bool {
        self.name() == ".ctor"
    }

    pub fn has_attribute(self, namespace: &str, name: &str) -> bool {
        self.row != 0 && self.owner.assembly.image().find_attribute(self.token(), namespace, name).is_some()
    }

    /// The signature, for something that outlives the caller to keep.
    pub fn shared_signature(self) -> Result<Ptr<Signature>> {
        self.try_map(MethodData::signature)
    }

    /// Comes before a call that has found no code to go to. Before the first, the executor may give it some.
    #[inline]
    pub fn note_call(self) -> Result<()> {
        if self.was_called() || self.was_called.swap(true, SeqCst) {
            Ok(())
        } else {
            self.runtime().executor.before_first_call(self)
        }
    }

    /// Whether a call of it has come to the runtime.
    #[inline]
    pub fn was_called(self) -> bool {
        self.was_called.load(Acquire)
    }

    /// The address of its machine code, once it is compiled.
    #[inline]
    pub fn compiled_entry(self) -> Option<usize> {
        Some(self.entry.load(Acquire)).filter(|&entry| entry != arch::runtime_entry())
    }

    /// As [`Method::compiled_entry`], if the code may be called without naming the method.
    pub fn direct_entry(self) -> Option<usize> {
        let entry = self.compiled_entry().filter(|_| !self.has_blanks)?;
        match self.sharing() {
            Sharing::Shared => None,
            // It may have been shared a moment ago.
            Sharing::Specialized => self.compiled_entry(),
            Sharing::Undecided | Sharing::Own => Some(entry),
        }
    }

    /// Whether it is a template, or is named by one.
    #[inline]
    pub fn has_blanks(self) -> bool {
        self.has_blanks
    }

    #[inline]
    pub fn sharing(self) -> Sharing {
        [Sharing::Undecided, Sharing::Own, Sharing::Shared, Sharing::Specialized]
            [usize::from(self.sharing.load(SeqCst) & 3)]
    }

    /// Gives what stands, and whether this call has decided that.
    pub fn decide_sharing(self, wanted: Sharing) -> (Sharing, bool) {
        let is_first = self.sharing.compare_exchange(Sharing::Undecided as u8, wanted as u8, SeqCst, SeqCst).is_ok();
        (self.sharing(), is_first)
    }

    /// Sends all later calls to the machine code of its template.
    ///
    /// # Safety
    /// As for [`Method::redirect`]. The table is what that code needs, and the method is shared and has had no table.
    pub unsafe fn share_code(self, entry: usize, table: Box<[usize]>) {
        self.table.store(self.keep(table).as_ptr() as usize, SeqCst);
        self.set_entry(entry);
    }

    /// Lets compiled code call a C function in place of its native, if that [allows](Native::calling_c) it. Without one,
    /// the function is the last argument.
    ///
    /// # Safety
    /// Such a call is all that the native would do from now on, and `describe` tells how it is made.
    pub unsafe fn offer_c_call(self, function: Option<usize>, describe: impl FnOnce() -> Option<crate::CCall>) {
        if self.known_native().is_some_and(|native| native.describe_c_call(describe)) {
            self.table.store(function.unwrap_or(0), SeqCst);
        }
    }

    /// Takes it off its template's machine code.
    pub fn stop_sharing(self) {
        self.withdraw_code();
        self.sharing.store(Sharing::Specialized as u8, SeqCst);
    }

    /// The address of the interpreter's code, as long as calls should be interpreted. Otherwise zero.
    #[inline(always)]
    pub fn interpreted_entry(self) -> usize {
        self.interpreted.load(Acquire)
    }

    /// Lets interpreted callers enter it directly.
    ///
    /// # Safety
    /// `code` is the address of what the runtime's interpreter has made of this method.
    pub unsafe fn set_interpreted_entry(self, code: usize) {
        self.change_entries(|| self.interpreted.store(code, SeqCst));
    }

    /// Sends all later calls to machine code.
    ///
    /// # Safety
    /// The code implements this method by its [`crate::Abi`], is registered, and stays until it has been replaced, every
    /// thread has parked since, and no stack holds it.
    pub unsafe fn redirect(self, entry: usize) {
        self.set_entry(entry);
        _ = self.sharing.compare_exchange(Sharing::Shared as u8, Sharing::Specialized as u8, SeqCst, SeqCst);
    }

    fn set_entry(self, entry: usize) {
        self.change_entries(|| {
            self.entry.store(entry, SeqCst);
            self.interpreted.store(0, SeqCst);
        });
    }

    /// Sends all later calls through its entry word back to the runtime.
    pub fn withdraw_code(self) {
        self.change_entries(|| self.entry.store(arch::runtime_entry(), SeqCst));
    }

    /// Sends its calls where those of a later version go, or else to the runtime.
    pub(crate) fn copy_entries(self, latest: Option<Method>) {
        self.entry.store(latest.map_or(arch::runtime_entry(), |it| it.entry.load(SeqCst)), SeqCst);
        self.interpreted.store(latest.map_or(0, Method::interpreted_entry), SeqCst);
    }

    /// Sends interpreted callers to its machine code, if it has any.
    pub fn prefer_compiled(self) {
        if self.entry.load(SeqCst) != arch::runtime_entry() {
            self.change_entries(|| self.interpreted.store(0, SeqCst));
        }
    }

    #[inline]
    pub fn implementation(&self) -> Result<&Implementation> {
        self.implementation.get_or_try_init(|| self.find_implementation().map(Box::new))
    }

    /// Its IL, if it has some whose types can be had without loading an assembly.
    pub fn il(&self) -> Option<&IlBody> {
        self.runtime().scouting(|| self.implementation()).ok().and_then(|_| self.known_il())
    }

    /// Its IL, if it has been found already. That is so for any method with a frame that [needs it](Method::can_do_without_il).
    #[inline]
    pub fn known_il(&self) -> Option<&IlBody> {
        if let Some(Implementation::Il(body)) = self.implementation.get() { Some(body) } else { None }
    }

    /// As [`Method::known_il`], for a native.
    #[inline]
    pub fn known_native(&self) -> Option<&Native> {
        if let Some(Implementation::Native(native)) = self.implementation.get() { Some(native) } else { None }
    }

    /// Refuses a method that mentions a generic parameter, and so cannot run.
    pub fn require_instantiated(self) -> Result<()> {
        if self.owner.is_open() || self.arguments().iter().any(|argument| argument.is_open()) {
            return Err(Error::raise(
                "System.InvalidOperationException",
                "Could not execute the method because either the method itself or the containing type is not fully instantiated.",
            ));
        }
        Ok(())
    }

    fn find_implementation(self) -> Result<Implementation> {
        // What is generated or bound for a method may depend on its very types.
        let has_plain_il = || {
            let row = self.owner.assembly.image().method_def(self.row);
            self.impl_flags & method_impls::SYNCHRONIZED == 0 && row.is_ok_and(|row| row.rva != 0)
        };
        if self.has_blanks && !has_plain_il() {
            return Err(Error::unshareable());
        }
        if self.origin == Origin::ArrayAccessor {
            return stubs::forwarder(self).map(Implementation::Il);
        }
        if let Origin::Dynamic(_) = self.origin {
            return self.runtime().library.bind(self)?.ok_or_else(|| Error::unimplemented("dynamic methods"));
        }
        let image = self.owner.assembly.image();
        let rva = image.method_def(self.row)?.rva;
        self.require_instantiated()?;
        if self.impl_flags & method_impls::SYNCHRONIZED != 0 && !matches!(self.origin, Origin::Unsynchronized(_)) {
            let inner = self.variant(Origin::Unsynchronized(self), self.arguments().into());
            return stubs::synchronized(inner).map(Implementation::Il);
        }
        if rva == 0 && self.owner.is_delegate() {
            return stubs::delegate_member(self);
        }
        if rva == 0
            && let Some(embedder) = self.runtime().embedder.get()
            && let Some(implementation) = embedder.bind(self)?
        {
            return Ok(implementation);
        }
        if (rva == 0 || self.owner.assembly.is_corelib())
            && let Some(implementation) = self.runtime().library.bind(self)?
        {
            return Ok(implementation);
        }
        if rva == 0 {
            return Err(Error::bad_image(format!("Method '{self}' has no body. (0x8007000B)")));
        }
        let (il, has_loaded) = self.runtime().watching_loads(|| self.stored_il());
        let il = IlBody { has_loaded, ..il? };
        let is_removed = *il.code == *MethodBody::REMOVED.code;
        if is_removed && self.has_blanks {
            return Err(Error::unshareable());
        }
        Ok(if is_removed { Implementation::Native(Native::removed_body(self)) } else { Implementation::Il(il) })
    }

    /// The IL that its assembly holds, whether or not that is what runs.
    pub fn stored_il(self) -> Result<IlBody> {
        // SAFETY: only the code is kept, which is lent for a borrow and is good for as long as the body's types are.
        let image = unsafe { self.owner.assembly.file.lasting_image() };
        let (body, scope) = (image.method_body(image.method_def(self.row)?.rva)?, self.scope());
        let handlers = Handler::for_clauses(body.clauses, |token| scope.ty(token))?;
        let locals = if body.locals.is_nil() {
            Vec::new()
        } else {
            scope.locals(image.stand_alone_sig(body.locals.row())?.signature)?
        };
        let (code, init_locals) = (crate::IlBytes(body.code.into()), body.init_locals);
        Ok(IlBody { code, locals, init_locals, handlers, tokens: None, is_stub: false, has_loaded: false })
    }
}

impl Runtime {
    /// All methods so far but those that can be freed. It takes time for everything that is loaded.
    pub fn methods(&self) -> Vec<Method> {
        self.arena.all()
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.owner, self.name())?;
        if !self.arguments().is_empty() {
            f.write_str("[")?;
            crate::types::write_list(f, self.arguments(), ",")?;
            f.write_str("]")?;
        }
        f.write_str("(")?;
        if let Ok(signature) = self.signature() {
            crate::types::write_list(f, &signature.parameters, ", ")?;
        }
        f.write_str(")")
    }
}

impl fmt::Debug for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
