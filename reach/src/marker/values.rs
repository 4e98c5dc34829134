//! Follows types and their names through a method, from `typeof` and literals to the calls that reflect on them.
//!
//! A local holds whatever is stored in it anywhere in the method. Across methods, only annotations carry knowledge.

use ilrun_metadata::{Blob, Instruction, Opcode, Table, Token};
use rustc_hash::FxHashMap;

use super::{Edge, Item, Marker};
use crate::Result;
use crate::annotations::{Kinds, Place};
use crate::live_code::LiveCode;
use crate::world::{MethodId, Shape, Target, TypeId};

/// Where a value may have come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Type(TypeId),
    Literal(Token),
    /// Some type of which these members are kept.
    Promised(Kinds),
}

const UNKNOWN: Source = Source::Promised(Kinds::NONE);

/// One that has no source is null.
type Value = Vec<Source>;

/// A method of CoreLib whose meaning is known.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    /// It gives its first argument in another form.
    Converts,
    GetType,
    MakeGenericType,
    RunClassConstructor,
    LoadAssembly,
    /// It chooses an assembly in a way that is not followed, though it has no attribute to say so.
    ChoosesAssembly,
}

/// Adds sources to a value, and tells whether any was new.
fn merge(value: &mut Value, other: &Value) -> bool {
    let new: Vec<_> = other.iter().filter(|source| !value.contains(source)).collect();
    value.extend(new.iter().copied());
    !new.is_empty()
}

impl Marker<'_> {
    pub(super) fn follow_values(&mut self, method: MethodId, code: &LiveCode) -> Result<()> {
        let mut matters = self.hints(method.assembly)?.annotations.at(method.token(), Place::RESULT) != Kinds::NONE;
        for (_, instruction) in code.instructions() {
            use Opcode::*;
            let token = instruction.token();
            let is_followed = match instruction.opcode {
                Call | Callvirt | Newobj | Stfld | Stsfld => true,
                Ldtoken if matches!(token.table(), Some(Table::TypeDef | Table::TypeRef | Table::TypeSpec)) => continue,
                Ldftn | Ldvirtftn | Ldtoken | Jmp | Ldflda | Ldsflda => false,
                _ => continue,
            };
            match self.world.member(method.assembly, token)? {
                Target::Field(field) if self.hints(field.assembly)?.annotations.has_values(field.token()) => {
                    matters = true;
                    if !is_followed {
                        self.cannot_follow(|marker| {
                            format!("may store any type in {}", marker.world.field_name(field))
                        });
                    }
                }
                Target::Method(callee) => {
                    let is_known = self.finds_by_name(callee);
                    matters |= is_known || self.hints(callee.assembly)?.annotations.has_values(callee.token());
                    let is_opaque = if is_followed {
                        !is_known && self.requires_unreferenced_code(callee)
                    } else {
                        self.relies_on_callers(callee)?
                    };
                    if is_opaque {
                        self.cannot_follow_into(method, callee);
                    }
                }
                _ => {}
            }
        }
        if matters {
            let mut flow = Flow { marker: self, method, variables: FxHashMap::default(), has_changed: false };
            while flow.pass(code)? {}
        }
        Ok(())
    }

    /// Whether it is one of the methods of CoreLib that turn a name or a type into code to run.
    pub(super) fn finds_by_name(&self, method: MethodId) -> bool {
        self.known(method).is_some_and(|known| known != Known::Converts)
    }

    fn known(&self, method: MethodId) -> Option<Known> {
        let (known, owners): (_, &[&str]) = match self.world.simple_name(method) {
            "GetTypeFromHandle" | "get_TypeHandle" | "get_UnderlyingSystemType" | "GetGenericTypeDefinition" => {
                (Known::Converts, &["System.Type"])
            }
            "GetTypeInfo" | "AsType" => {
                (Known::Converts, &["System.Reflection.IntrospectionExtensions", "System.Reflection.TypeInfo"])
            }
            ".ctor"
                if self.world.image(method.assembly).type_def_name(self.world.owner_of(method).row).1
                    == b"AssemblyName" =>
            {
                (Known::Converts, &["System.Reflection.AssemblyName"])
            }
            "GetType" if self.requires_unreferenced_code(method) => (Known::GetType, &["System.Type"]),
            "set_Name" | "LoadWithPartialName" | "ExecuteAssemblyByName" => (
                Known::ChoosesAssembly,
                &["System.Reflection.AssemblyName", "System.Reflection.Assembly", "System.AppDomain"],
            ),
            "MakeGenericType" => (Known::MakeGenericType, &["System.Type"]),
            "RunClassConstructor" => (Known::RunClassConstructor, &["System.Runtime.CompilerServices.RuntimeHelpers"]),
            "Load" | "LoadFromAssemblyName" if !self.requires_unreferenced_code(method) => (
                Known::LoadAssembly,
                &["System.Reflection.Assembly", "System.AppDomain", "System.Runtime.Loader.AssemblyLoadContext"],
            ),
            _ => return None,
        };
        owners.contains(&self.world.type_name(self.world.owner_of(method)).as_str()).then_some(known)
    }
}

struct Flow<'m, 'a> {
    marker: &'m mut Marker<'a>,
    method: MethodId,
    /// What has been stored in each argument and local, by whether it is a local and its number.
    variables: FxHashMap<(bool, i64), Value>,
    has_changed: bool,
}

impl Flow<'_, '_> {
    /// Goes through the code once, and tells whether a variable gained a source.
    fn pass(&mut self, code: &LiveCode) -> Result<bool> {
        let image = self.marker.world.image(self.method.assembly);
        let mut entries: FxHashMap<u32, Vec<Value>> =
            code.handler_entries().map(|entry| (entry, vec![vec![UNKNOWN]])).collect();
        let mut stack: Vec<Value> = Vec::new();
        let join = |stack: &mut Vec<Value>, other: &[Value]| {
            stack.resize(stack.len().max(other.len()), Value::new());
            stack.iter_mut().zip(other).for_each(|(value, other)| _ = merge(value, other));
        };
        for (offset, instruction) in code.instructions() {
            join(&mut stack, &entries.remove(&offset).unwrap_or_default());
            let effect = instruction.opcode.stack_effect(|| image.call_signature(instruction.token()))?;
            let pops = if instruction.opcode == Opcode::Ret { 1 } else { effect.pops as usize };
            let operands = stack.split_off(stack.len().saturating_sub(pops));
            let result = self.evaluate(instruction, &operands)?;
            stack.extend(std::iter::repeat_n(result, effect.pushes as usize));
            if instruction.opcode == Opcode::Leave {
                stack.clear();
            }
            code.targets(instruction).for_each(|target| join(entries.entry(target).or_default(), &stack));
            if !instruction.opcode.falls_through() {
                stack.clear();
            }
        }
        Ok(std::mem::take(&mut self.has_changed))
    }

    fn evaluate(&mut self, instruction: Instruction, operands: &[Value]) -> Result<Value> {
        use Opcode::*;
        let Instruction { opcode, operand, .. } = instruction;
        let (method, token, last) = (self.method, instruction.token(), operands.last().cloned().unwrap_or_default());
        let variable = (matches!(opcode, Ldloc | Ldloca | Stloc), operand);
        match opcode {
            Ldnull => return Ok(Value::new()),
            Ldstr => return Ok(vec![Source::Literal(token)]),
            Dup | Castclass | Isinst => return Ok(last),
            Ldloc | Ldarg => {
                let mut value = self.variables.get(&variable).cloned().unwrap_or_default();
                if opcode == Ldarg {
                    value.push(Source::Promised(self.annotation(method, self.place_of(method, operand as u32)?)?));
                }
                return Ok(value);
            }
            Stloc | Starg => self.has_changed |= merge(self.variables.entry(variable).or_default(), &last),
            Ldloca | Ldarga => self.has_changed |= merge(self.variables.entry(variable).or_default(), &vec![UNKNOWN]),
            Ldtoken if matches!(token.table(), Some(Table::TypeDef | Table::TypeRef | Table::TypeSpec)) => {
                let shape = self.marker.world.shape(method.assembly, token)?;
                let ty = if let Shape::Compound(..) = shape {
                    self.marker.world.system("Array")
                } else {
                    shape.definition()
                };
                return Ok(vec![ty.map_or(Source::Promised(self.marker.promise_of(&shape)?), Source::Type)]);
            }
            Ret => {
                let kinds = self.annotation(method, Place::RESULT)?;
                self.require(&last, kinds, |_| "its caller".to_owned())?;
            }
            Ldfld | Ldsfld | Stfld | Stsfld | Call | Callvirt | Newobj => {
                match self.marker.world.member(method.assembly, token)? {
                    Target::Field(field) => {
                        let kinds = self.marker.hints(field.assembly)?.annotations.at(field.token(), Place::Itself);
                        if matches!(opcode, Stfld | Stsfld) {
                            self.require(&last, kinds, |marker| marker.world.field_name(field))?;
                        }
                        return Ok(vec![Source::Promised(kinds)]);
                    }
                    Target::Method(callee) => return self.call(callee, operands, opcode == Newobj),
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(vec![UNKNOWN])
    }

    fn call(&mut self, callee: MethodId, operands: &[Value], is_new: bool) -> Result<Value> {
        let name = |marker: &Marker| marker.world.method_name(callee);
        let first = operands.first().cloned().unwrap_or_default();
        match self.marker.known(callee) {
            Some(Known::Converts) => return Ok(if first.is_empty() { vec![UNKNOWN] } else { first }),
            Some(Known::GetType) => {
                let types = first.iter().map(|&source| match source {
                    Source::Literal(literal) => {
                        let ty = self.type_named(literal)?;
                        // The longer overloads can ignore case, or ask resolvers.
                        if ty.is_none() && operands.len() > 2 {
                            self.marker.cannot_follow(|marker| {
                                format!("gives {} a name that no type has exactly", name(marker))
                            });
                        }
                        Ok(ty.map(Source::Type))
                    }
                    Source::Promised(kinds) if kinds != Kinds::NONE => Ok(Some(source)),
                    _ => {
                        self.marker
                            .cannot_follow(|marker| format!("gives {} a name that is not constant", name(marker)));
                        Ok(Some(Source::Promised(Kinds::ALL)))
                    }
                });
                return types.filter_map(Result::transpose).collect();
            }
            Some(Known::MakeGenericType) => {
                for &source in &first {
                    if !matches!(source, Source::Type(ty) if !self.asks_for_members(ty)?) {
                        self.marker.cannot_follow(|marker| {
                            format!("gives {} arguments whose members may be needed", name(marker))
                        });
                    }
                }
                return Ok(first);
            }
            Some(Known::RunClassConstructor) => self.require(&first, Kinds::NON_PUBLIC_CONSTRUCTORS, name)?,
            Some(Known::LoadAssembly) => {
                for &source in operands.last().into_iter().flatten() {
                    if let Source::Literal(literal) = source {
                        let found = self.marker.world.find(&self.text(literal)?)?;
                        found
                            .into_iter()
                            .for_each(|found| self.marker.marks.mark(Item::Assembly(found), Edge::REFLECTION));
                    } else {
                        self.marker
                            .cannot_follow(|marker| format!("gives {} a name that is not constant", name(marker)));
                    }
                }
            }
            Some(Known::ChoosesAssembly) => {
                self.marker.cannot_follow(|marker| format!("chooses an assembly with {}", name(marker)))
            }
            None => {}
        }
        for (number, operand) in (u32::from(is_new)..).zip(operands) {
            let kinds = self.annotation(callee, self.place_of(callee, number)?)?;
            self.require(operand, kinds, name)?;
        }
        Ok(vec![Source::Promised(self.annotation(callee, Place::RESULT)?)])
    }

    /// Marks the members that `receiver` needs of a value, or warns that they cannot be known.
    fn require(&mut self, value: &Value, kinds: Kinds, receiver: impl Fn(&Marker) -> String) -> Result<()> {
        for &source in value.iter().filter(|_| kinds != Kinds::NONE) {
            let ty = match source {
                Source::Type(ty) => Some(ty),
                Source::Literal(literal) => self.type_named(literal)?,
                Source::Promised(kept) if kept.contains(kinds) => None,
                Source::Promised(_) => {
                    self.marker.cannot_follow(|marker| {
                        format!("gives {} a type whose members are not known to be kept", receiver(marker))
                    });
                    None
                }
            };
            ty.into_iter().for_each(|ty| self.marker.reflect_on(ty, kinds, Edge::REFLECTION));
        }
        Ok(())
    }

    /// Whether a generic type needs members of its arguments.
    fn asks_for_members(&mut self, ty: TypeId) -> Result<bool> {
        let count = self.marker.world.image(ty.assembly).generic_params_of(ty.token()).len() as u32;
        let hints = self.marker.hints(ty.assembly)?;
        Ok((0..count).any(|number| hints.annotations.at(ty.token(), Place::Generic(number)) != Kinds::NONE))
    }

    /// The place of an argument, where `this` counts as the first.
    fn place_of(&self, method: MethodId, argument: u32) -> Result<Place> {
        let signature = self.marker.world.image(method.assembly).method_def(method.row)?.signature;
        let number = argument + u32::from(!Blob::new(signature).method_header()?.has_this);
        Ok(if number == 0 { Place::Itself } else { Place::Parameter(number) })
    }

    fn annotation(&mut self, method: MethodId, place: Place) -> Result<Kinds> {
        Ok(self.marker.hints(method.assembly)?.annotations.at(method.token(), place))
    }

    fn type_named(&mut self, literal: Token) -> Result<Option<TypeId>> {
        let name = self.text(literal)?;
        let types = self.marker.world.types_in_name(self.method.assembly, &name)?;
        for ty in types.iter().flatten().flat_map(|found| found.ty) {
            if types.len() > 1 && self.asks_for_members(ty)? {
                self.marker.cannot_follow(|_| format!("names {name}, which needs members of its arguments"));
            }
        }
        self.marker.mark_type_name(self.method.assembly, &name, Edge::REFLECTION)
    }

    fn text(&self, literal: Token) -> Result<String> {
        let bytes = self.marker.world.image(self.method.assembly).user_string(literal.row())?;
        Ok(String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect::<Vec<_>>()))
    }
}
