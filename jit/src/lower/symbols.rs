//! The only way for an address to get into the code: as a relocation, which the linker fills in.

use super::Lowering;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, GlobalValueData, InstBuilder, types};
use ilrun_ir::Operand;
use ilrun_vm::Symbol;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Symbols {
    /// By the index in a user name.
    pub all: Vec<Symbol>,
    names: FxHashMap<Symbol, clif::UserExternalNameRef>,
    values: FxHashMap<(Symbol, i32), clif::GlobalValue>,
}

impl Lowering<'_> {
    pub(super) fn name_of(&mut self, symbol: Symbol) -> clif::ExternalName {
        let Symbols { all, names, .. } = &mut self.symbols;
        clif::ExternalName::user(*names.entry(symbol).or_insert_with(|| {
            all.push(symbol);
            self.cursor.func.declare_imported_user_function(clif::UserExternalName::new(0, all.len() as u32 - 1))
        }))
    }

    pub(super) fn symbol(&mut self, symbol: Symbol) -> clif::Value {
        self.symbol_plus(symbol, 0)
    }

    pub(super) fn symbol_plus(&mut self, symbol: Symbol, addend: i32) -> clif::Value {
        let global = self.symbols.values.get(&(symbol, addend)).copied().unwrap_or_else(|| {
            let (name, offset) = (self.name_of(symbol), i64::from(addend).into());
            let data = GlobalValueData::Symbol { name, offset, colocated: false, tls: false };
            let global = self.cursor.func.create_global_value(data);
            self.symbols.values.insert((symbol, addend), global);
            global
        });
        self.cursor.ins().symbol_value(types::I64, global)
    }

    pub(super) fn is_symbol(&mut self, value: clif::Value, symbol: Symbol) -> clif::Value {
        self.compare_with_symbol(IntCC::Equal, value, symbol)
    }

    pub(super) fn compare_with_symbol(&mut self, cond: IntCC, value: clif::Value, symbol: Symbol) -> clif::Value {
        let word = self.symbol(symbol);
        self.cursor.ins().icmp(cond, value, word)
    }

    /// A constant that is no number.
    pub(super) fn address(&mut self, operand: Operand) -> clif::Value {
        let (symbol, addend) = match operand {
            Operand::Type(ty) => (Symbol::Type(ty), (ty.handle() - ty.address()) as i32),
            Operand::Method(method) => (Symbol::Method(method), 0),
            Operand::Field(field) => (Symbol::Field(field), 0),
            Operand::Object(object) => (self.graph.assumptions.symbol_of(object), 0),
            Operand::Data(field, offset) => (Symbol::Static(field), offset),
            Operand::Reg(_) | Operand::Const(_) => unreachable!("{operand} is no address"),
        };
        self.symbol_plus(symbol, addend)
    }
}
