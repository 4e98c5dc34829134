//! The only way for an address to get into the code: as a relocation, which the linker fills in.
//!
//! A template's code reads those with blanks from the table of the instance that was called.

use super::Lowering;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, GlobalValueData, InstBuilder, types};
use ilrun_ir::Operand;
use ilrun_vm::{MethodData, Symbol, Thread};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Symbols {
    /// By the index in a user name.
    pub all: Vec<Symbol>,
    names: FxHashMap<Symbol, clif::UserExternalNameRef>,
    values: FxHashMap<(Symbol, i32), clif::GlobalValue>,
    /// The address of an instance's table, and what each of its words stands for.
    table: Option<clif::Value>,
    pub blanks: Vec<Symbol>,
}

impl Lowering<'_> {
    /// Comes first in a template, since any call changes the thread's callee.
    pub(super) fn find_table(&mut self) {
        let instance = self.read_thread(Thread::CALLEE_OFFSET);
        // The caller has read the entry word, which was stored after the table.
        self.keep_order();
        self.symbols.table = Some(self.read_word(instance, MethodData::TABLE_OFFSET));
    }

    fn filled(&mut self, symbol: Symbol) -> clif::Value {
        let index = symbol.listed_in(&mut self.symbols.blanks);
        self.read_word(self.symbols.table.expect("only a template has blanks"), 8 * index)
    }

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
        if symbol.has_blanks() {
            let word = self.filled(symbol);
            return self.offset(word, addend.into());
        }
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
        match operand.symbol().expect("it is an address") {
            (Symbol::Object(object), _) => self.symbol(self.graph.assumptions.symbol_of(object)),
            (symbol, addend) => self.symbol_plus(symbol, addend),
        }
    }
}
