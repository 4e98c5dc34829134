//! Makes a method's IR once, and keeps it.
//!
//! What every prepared method keeps is a [`PackedBody`]: its profile, and its IR in the dense form of `packing`. There
//! are two ways to read that IR. [`prepare`] and [`prepared`] give a pointer, so the unpacked body then stays for as long
//! as the method does. [`PackedBody::open`] lends one that is freed after use, and suits whoever only takes a look.
//! The interpreter takes a [`Prepared`], which need not be unpacked at all where its bytecode has been stored.
//!
//! All bodies of one method are equal, and share one profile. An instantiation that has shared a template gets that one's IR
//! with its own types filled in, so that the two agree on blocks and frames.

use crate::body::Draft;
use crate::packing::PackedIr;
use crate::store::{Recalled, store_of};
use crate::{Block, BlockId, Body, Call, Inst, Located, Profile, RegInfo, Terminator, translate, verify};
use ilrun_vm::events::Event;
use ilrun_vm::{Error, Filling, IlBody, Implementation, Method, Parcel, Ptr, Result, Sharing, Symbol};
use once_cell::race::OnceBox;
use rustc_hash::FxBuildHasher;
use std::cell::OnceCell;
use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// The IR of a method that has IL. Making it runs no managed code, so any thread may ask.
#[inline]
pub fn prepare(method: Method) -> Result<Ptr<Body>> {
    Ok(PackedBody::kept(Prepared::new(&method)?.packed))
}

/// The IR of a method, if it has been made already.
#[inline]
pub fn prepared(method: Method) -> Option<Ptr<Body>> {
    PackedBody::of(method).map(PackedBody::kept)
}

/// What is kept of the IR of a method, whether or not anybody needs that again.
pub struct PackedBody {
    pub method: Method,
    pub profile: Profile,
    pub origin: Origin,
    kept: OnceBox<Body>,
}

/// Where a method's IR has come from.
pub enum Origin {
    /// It stays in the [store](crate::IrStore), under this number.
    Recalled { number: u32, size: u32 },
    /// It was made when the runtime had bound so many references. Making it may have loaded an assembly, on any of the
    /// threads that raced to.
    Translated { ir: PackedIr, bindings: u32, has_loaded: AtomicBool },
}

/// A body for the time being.
pub enum OpenBody {
    Kept(Ptr<Body>),
    Own(Body),
}

impl Deref for OpenBody {
    type Target = Body;

    #[inline]
    fn deref(&self) -> &Body {
        match self {
            OpenBody::Kept(body) => body,
            OpenBody::Own(body) => body,
        }
    }
}

impl OpenBody {
    /// As [`prepare`], but the body need not stay.
    pub fn prepare(method: Method) -> Result<OpenBody> {
        Prepared::new(&method).map(Prepared::into_body)
    }

    /// As [`prepared`], but the body need not stay.
    pub fn prepared(method: Method) -> Option<OpenBody> {
        PackedBody::of(method).map(PackedBody::open)
    }
}

/// A method that has IR, which is unpacked only if somebody looks at it.
pub struct Prepared<'a> {
    packed: Ptr<PackedBody>,
    body: OnceCell<OpenBody>,
    /// What has just come from the store.
    recalled: Option<(PackedIr, Option<&'a [u8]>)>,
}

/// What comes with a new [`PackedBody`].
enum Fresh<'a> {
    Made(Draft),
    Recalled(PackedIr, Option<&'a [u8]>),
}

type Parts<'a> = (Origin, Profile, Fresh<'a>);
/// It has something fresh only for the one caller that has made it.
type Made<'a> = (Ptr<PackedBody>, Option<Fresh<'a>>);

impl<'a> Recalled<'a> {
    fn into_parts(self) -> Parts<'a> {
        let Recalled { ir, profile, number, bytecode } = self;
        (Origin::Recalled { number, size: ir.size() as u32 }, profile, Fresh::Recalled(ir, bytecode))
    }
}

/// If not, it has shared a template.
fn has_own_ir(method: Method) -> bool {
    method.has_blanks() || method.decide_sharing(Sharing::Own).0 == Sharing::Own
}

impl<'a> Prepared<'a> {
    /// As [`prepare`].
    pub fn new(method: &'a Method) -> Result<Prepared<'a>> {
        PackedBody::make(method).map(Prepared::from_made)
    }

    /// The same, given what the store has for it.
    pub fn adopt(method: &'a Method, recalled: Recalled<'a>) -> Result<Prepared<'a>> {
        if !has_own_ir(*method) {
            return Prepared::new(method);
        }
        let start = method.runtime().events.start();
        method.signature()?;
        Ok(Prepared::from_made(PackedBody::publish(*method, recalled.into_parts(), false, start)))
    }

    fn from_made((packed, fresh): Made<'a>) -> Prepared<'a> {
        let (body, recalled) = match fresh {
            Some(Fresh::Made(draft)) => (OpenBody::Own(PackedBody::complete(packed, draft)).into(), None),
            Some(Fresh::Recalled(ir, bytecode)) => (OnceCell::new(), Some((ir, bytecode))),
            None => Default::default(),
        };
        if cfg!(debug_assertions)
            && let Some(body) = body.get()
            && let Err(fault) = verify(body)
        {
            panic!("the front end made invalid IR: {fault}\n{}", **body);
        }
        Prepared { packed, body, recalled }
    }

    pub fn packed(&self) -> Ptr<PackedBody> {
        self.packed
    }

    pub fn body(&self) -> &Body {
        self.body.get_or_init(|| self.open())
    }

    fn into_body(mut self) -> OpenBody {
        self.body.take().unwrap_or_else(|| self.open())
    }

    fn open(&self) -> OpenBody {
        match &self.recalled {
            Some((ir, _)) => OpenBody::Own(PackedBody::complete(self.packed, ir.unpack())),
            None => PackedBody::open(self.packed),
        }
    }

    /// What [`Prepared::store_bytecode`] was given in an earlier run, and the IR's symbols.
    pub fn stored_bytecode(&self) -> Option<(&[u8], &[Symbol])> {
        self.recalled.as_ref().and_then(|(ir, bytecode)| Some(((*bytecode)?, ir.symbols())))
    }

    /// The IR's symbols, if the store would keep its bytecode.
    pub fn symbols_for_storing(&self) -> Option<&[Symbol]> {
        let (ir, _) = self.recalled.as_ref()?;
        store_of(&self.packed.method)?.wants_bytecode().then(|| ir.symbols())
    }

    pub fn store_bytecode(&self, bytecode: Vec<u8>) {
        if let (Some(store), &Origin::Recalled { number, .. }) = (store_of(&self.packed.method), &self.packed.origin) {
            store.keep_bytecode(number, bytecode);
        }
    }
}

impl Body {
    /// What stays of it.
    pub fn packed(&self) -> Ptr<PackedBody> {
        PackedBody::of(self.method).expect("a body is made from its method's packed one")
    }

    /// The memory that it takes, without its profile.
    fn bytes(&self) -> usize {
        let of_inst = |inst: &Located<Inst>| match &inst.item {
            Inst::Call(call) => size_of::<Call>() + if call.args.spilled() { size_of_val(&call.args[..]) } else { 0 },
            _ => 0,
        };
        let of_block = |block: &Block| {
            let cases = if let Terminator::Switch { cases, .. } = &block.terminator { &cases[..] } else { &[] };
            size_of_val(&block.insts[..]) + block.insts.iter().map(of_inst).sum::<usize>() + size_of_val(cases)
        };
        size_of::<Body>()
            + self.regs.len() * size_of::<RegInfo>()
            + self.blocks.values().map(|block| size_of::<Block>() + of_block(block)).sum::<usize>()
    }
}

impl PackedBody {
    /// That of a method which has been prepared.
    #[inline]
    pub fn of(method: Method) -> Option<Ptr<PackedBody>> {
        method.filter_map(|method| method.ir.get())
    }

    fn make(borrowed: &Method) -> Result<Made<'_>> {
        let method = *borrowed;
        if let Some(packed) = PackedBody::of(method) {
            return Ok((packed, None));
        }
        let start = method.runtime().events.start();
        let Implementation::Il(il) = method.implementation()? else {
            return Err(Error::invalid_program(format!("'{method}' is native, and has no IL.")));
        };
        method.signature()?;
        let mut has_loaded = false;
        let parts = match has_own_ir(method) {
            true => PackedBody::recall_or_translate(borrowed, il, &mut has_loaded)?,
            false => PackedBody::fill_template(method)?,
        };
        Ok(PackedBody::publish(method, parts, has_loaded, start))
    }

    fn publish(method: Method, (origin, profile, fresh): Parts, has_loaded: bool, start: Option<Instant>) -> Made {
        let profile = profile.within(method.lifetime);
        // Another thread's IR may differ from this one's, having spliced more or less.
        let is_first = method.ir.set(Parcel::new(PackedBody { method, profile, origin, kept: OnceBox::new() }));
        let packed = PackedBody::of(method).expect("set just above");
        // A background thread can win by the very assembly that this one has loaded.
        if let Origin::Translated { has_loaded: noted, .. } = &packed.origin {
            noted.fetch_or(has_loaded, Relaxed);
        }
        if let (true, Some(start)) = (is_first, start) {
            method.runtime().events.emit(Event::MethodLoaded(method, start.elapsed()));
        }
        (packed, is_first.then_some(fresh))
    }

    fn recall_or_translate<'a>(method: &'a Method, il: &IlBody, has_loaded: &mut bool) -> Result<Parts<'a>> {
        let (runtime, store, method) = (method.runtime(), store_of(method), *method);
        let recall = |translated: Option<&PackedIr>| store?.recall(method, translated).map(Recalled::into_parts);
        if let Some(parts) = recall(None) {
            return Ok(parts);
        }
        let translated;
        (translated, *has_loaded) = runtime.watching_loads(|| translate::translate(method, il, None));
        let (draft, sites) = translated?;
        let ir = PackedIr::pack(&draft, sites);
        debug_assert!(ir.unpack() == draft, "packing changed the IR of {method}");
        // Some stubs are made for one call alone, and no filling would lead to an instance's.
        if method.has_blanks() {
            ir.symbols().iter().try_for_each(|&symbol| Filling::default().symbol(symbol).map(drop))?;
        }
        Ok(recall(Some(&ir)).unwrap_or_else(|| PackedBody::newly_made(method, ir, draft)))
    }

    fn fill_template(instance: Method) -> Result<Parts<'static>> {
        let template = Prepared::new(&instance.template()?)?.packed;
        let filling = Filling::of(instance).ok_or_else(Error::unshareable)?;
        let ir = template.with_ir(|ir| ir.filled(&filling))?;
        let draft = ir.unpack();
        Ok(PackedBody::newly_made(instance, ir, draft))
    }

    fn newly_made(method: Method, ir: PackedIr, draft: Draft) -> Parts<'static> {
        let (profile, bindings) = (ir.new_profile(), method.runtime().progress().bindings);
        (Origin::Translated { ir, bindings, has_loaded: false.into() }, profile, Fresh::Made(draft))
    }

    /// While its method runs its template's code, the profile is there. This brings a copy up to date.
    pub fn borrow_profile(&self) {
        if let Some(template) = self.method.shared_template().and_then(PackedBody::of) {
            self.profile.copy_from(&template.profile);
        }
    }

    fn complete(packed: Ptr<PackedBody>, draft: Draft) -> Body {
        let Draft { regs, locals, init_locals, frame_size, blocks, handlers, spliced } = draft;
        let (method, profile) = (packed.method, packed.map(|packed| &packed.profile));
        let signature = method.shared_signature().expect("the front end has loaded it");
        Body { method, signature, regs, locals, init_locals, frame_size, blocks, handlers, profile, spliced }
    }

    /// The body, which from now on stays.
    #[inline]
    pub fn kept(packed: Ptr<PackedBody>) -> Ptr<Body> {
        packed.map(|it| it.kept.get_or_init(|| Box::new(PackedBody::complete(packed, it.unpack()))))
    }

    /// The body, which is unpacked for the caller unless it is kept.
    pub fn open(packed: Ptr<PackedBody>) -> OpenBody {
        match packed.filter_map(|packed| packed.kept.get()) {
            Some(body) => OpenBody::Kept(body),
            None => OpenBody::Own(PackedBody::complete(packed, packed.unpack())),
        }
    }

    fn unpack(&self) -> Draft {
        self.with_ir(PackedIr::unpack)
    }

    fn with_ir<T>(&self, read: impl FnOnce(&PackedIr) -> T) -> T {
        match self.origin {
            Origin::Recalled { number, .. } => {
                read(&store_of(&self.method).expect("it came from one").recall_again(number))
            }
            Origin::Translated { ref ir, .. } => read(ir),
        }
    }

    /// About how many instructions the interpreter has run of it, calls and returns included.
    pub fn work_done(&self) -> u64 {
        const COST_OF_CALL: u64 = 8;
        const BYTES_PER_INSTRUCTION: usize = 16;
        let (blocks, calls) = (&self.profile.blocks, self.profile.count(BlockId(0)));
        let mean_length = self.packed_size() / BYTES_PER_INSTRUCTION / blocks.len() + 1;
        blocks.iter().map(|count| u64::from(count.get())).sum::<u64>() * mean_length as u64
            + COST_OF_CALL * u64::from(calls)
    }

    /// Is the same, in every process, for IR with the same blocks and registers.
    pub fn fingerprint(&self) -> u32 {
        self.with_ir(|ir| FxBuildHasher.hash_one(ir.bytes()) as u32)
    }

    pub fn is_recalled(&self) -> bool {
        matches!(self.origin, Origin::Recalled { .. })
    }

    /// The size of the IR in its dense form, wherever that is kept.
    pub fn packed_size(&self) -> usize {
        match self.origin {
            Origin::Recalled { size, .. } => size as usize,
            Origin::Translated { ref ir, .. } => ir.size(),
        }
    }

    /// The memory that it takes, without its profile and its unpacked body.
    pub fn packed_bytes(&self) -> usize {
        size_of::<PackedBody>() - size_of::<Profile>() + if self.is_recalled() { 0 } else { self.packed_size() }
    }

    /// The memory that the unpacked body takes, if that is kept.
    pub fn unpacked_bytes(&self) -> usize {
        self.kept.get().map_or(0, Body::bytes)
    }

    pub fn profile_bytes(&self) -> usize {
        size_of::<Profile>() + size_of_val(&*self.profile.blocks) + size_of_val(&*self.profile.receivers)
    }
}
