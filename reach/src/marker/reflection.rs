//! The members that reflection can reach, as annotations and attributes describe them.

use ilrun_metadata::flags::{fields, methods, types};
use ilrun_metadata::{Table, Token};

use super::{Edge, Item, Marker};
use crate::Result;
use crate::annotations::{Kinds, Place, Sort};
use crate::attributes::{self, Argument, Arguments};
use crate::world::{AssemblyId, MethodId, Shape, TypeId, World};

impl<'a> Marker<'a> {
    /// Marks members for the sake of the code that is being visited.
    pub(super) fn reflect_on(&mut self, ty: TypeId, kinds: Kinds, edge: Edge) {
        let is_for_corelib = self.marks.current().is_none_or(|item| item.assembly() == World::CORELIB);
        self.marks.mark(if is_for_corelib { Item::Members(ty, kinds) } else { Item::Exposed(ty, kinds) }, edge);
    }

    /// `members` makes the same sort of item for the nested and the base types.
    pub(super) fn visit_members(
        &mut self,
        ty: TypeId,
        kinds: Kinds,
        members: fn(TypeId, Kinds) -> Item<'a>,
    ) -> Result<()> {
        let mut callable = Vec::new();
        let image = self.world.image(ty.assembly);
        let is_public = |method: MethodId| image.method_flags(method.row) & methods::ACCESS_MASK == methods::PUBLIC;
        self.marks.mark(Item::Type(ty), Edge::REFLECTION);
        for method in self.world.methods_of(ty) {
            let is_constructor = image.method_flags(method.row) & methods::RT_SPECIAL_NAME != 0;
            let is_default = is_constructor
                && kinds.contains(Kinds::DEFAULT_CONSTRUCTOR)
                && is_public(method)
                && self.world.signature_of(method)?.header.param_count == 0;
            if is_default
                || kinds.admits(if is_constructor { Sort::CONSTRUCTORS } else { Sort::METHODS }, is_public(method))
            {
                callable.push(method);
            }
        }
        for field in self.world.fields_of(ty) {
            if kinds.admits(Sort::FIELDS, image.field_flags(field.row) & fields::ACCESS_MASK == fields::PUBLIC) {
                self.marks.mark(Item::Field(field), Edge::REFLECTION);
            }
        }
        for (member, _) in self.world.properties_and_events_of(ty)? {
            let sort = if member.table() == Some(Table::Property) { Sort::PROPERTIES } else { Sort::EVENTS };
            let accessors = self.world.accessors_of(ty.assembly, member)?;
            if kinds.admits(sort, accessors.iter().copied().any(is_public)) {
                callable.extend(accessors);
            }
        }
        for method in callable {
            self.mark_callable(method, Edge::REFLECTION);
            if matches!(members(ty, kinds), Item::Exposed(..)) && self.relies_on_callers(method)? {
                self.marks.mark(Item::Unchecked(method), Edge::REFLECTION);
            }
        }
        for inner in self.world.nested_in(ty) {
            if kinds.admits(
                Sort::NESTED_TYPES,
                image.type_flags(inner.row) & types::VISIBILITY_MASK == types::NESTED_PUBLIC,
            ) {
                self.marks.mark(members(inner, Kinds::ALL), Edge::REFLECTION);
            }
        }
        let mut parents = if kinds == Kinds::ALL { self.world.interfaces_of(ty)? } else { Vec::new() };
        parents.extend(self.world.base_of(ty)?.filter(|_| kinds.inherited() != Kinds::NONE));
        parents.into_iter().for_each(|parent| self.marks.mark(members(parent, kinds.inherited()), Edge::INHERITS));
        Ok(())
    }

    /// The type and the method being visited, which give generic parameters and bare names their meaning.
    pub(super) fn context(&self) -> (Option<TypeId>, Option<MethodId>) {
        match self.marks.current() {
            Some(Item::Method(method)) => (Some(self.world.owner_of(method)), Some(method)),
            Some(Item::Field(field)) => (Some(self.world.owner_of_field(field)), None),
            Some(Item::Type(ty)) => (Some(ty), None),
            _ => (None, None),
        }
    }

    /// The members that are kept for whatever a generic parameter of the visited method stands for.
    pub(super) fn promise_of(&mut self, parameter: &Shape) -> Result<Kinds> {
        let (assembly, owner, number) = match (parameter, self.context()) {
            (&Shape::TypeParameter(number), (Some(ty), _)) => (ty.assembly, ty.token(), number),
            (&Shape::MethodParameter(number), (_, Some(method))) => (method.assembly, method.token(), number),
            _ => return Ok(Kinds::NONE),
        };
        Ok(self.hints(assembly)?.annotations.at(owner, Place::Generic(number)))
    }

    pub(super) fn require_of_argument(
        &mut self,
        argument: &Shape,
        kinds: Kinds,
        of: (AssemblyId, Token),
    ) -> Result<()> {
        match argument.unmodified() {
            _ if kinds == Kinds::NONE => {}
            Shape::Named { found, .. } => {
                found.ty.into_iter().for_each(|ty| self.reflect_on(ty, kinds, Edge::REFLECTION))
            }
            Shape::Compound(..) => {}
            // The compiler has checked a bare `new()`, and signatures of other members name parameters not in scope.
            _ if self.has_only_constraint(kinds, of) || self.promise_of(argument)?.contains(kinds) => {}
            _ => {
                let (assembly, row) = (of.0, of.1.row());
                let name = match of.1.table() {
                    Some(Table::TypeDef) => self.world.type_name(TypeId { assembly, row }),
                    _ => self.world.method_name(MethodId { assembly, row }),
                };
                self.cannot_follow(|_| {
                    format!("gives {name} a generic argument whose members are not known to be kept")
                });
            }
        }
        Ok(())
    }

    fn has_only_constraint(&self, kinds: Kinds, (assembly, owner): (AssemblyId, Token)) -> bool {
        let mut parameters =
            self.world.image(assembly).generic_params_of(owner).map(|row| Token::new(Table::GenericParam, row));
        kinds == Kinds::DEFAULT_CONSTRUCTOR
            && !parameters
                .any(|parameter| self.has_attribute(assembly, parameter, "DynamicallyAccessedMembersAttribute"))
    }

    pub(super) fn require_of_attribute_argument(
        &mut self,
        from: AssemblyId,
        argument: Argument,
        (assembly, owner, place): (AssemblyId, Token, Place),
    ) -> Result<()> {
        let kinds = self.hints(assembly)?.annotations.at(owner, place);
        if kinds != Kinds::NONE
            && let Some(ty) = self.type_in_argument(from, Some(&argument))?
        {
            self.reflect_on(ty, kinds, Edge::ATTRIBUTE);
        }
        Ok(())
    }

    /// Marks the type that an attribute's argument names.
    pub(super) fn type_in_argument(&mut self, from: AssemblyId, argument: Option<&Argument>) -> Result<Option<TypeId>> {
        let Some(Argument::Type(name) | Argument::Text(name)) = argument else { return Ok(None) };
        self.mark_type_name(from, name, Edge::ATTRIBUTE)
    }

    /// A member's signature selects every overload of its name.
    pub(super) fn mark_dynamic_dependency(&mut self, arguments: &[Argument]) -> Result<()> {
        let (Some(here), _) = self.context() else { return Ok(()) };
        let ty = match arguments {
            [_] => Some(here),
            [_, ty] => self.type_in_argument(here.assembly, Some(ty))?,
            [_, Argument::Text(name), Argument::Text(assembly)] => {
                // Here a dot may also lead to a nested type.
                let spellings = (1..=name.split('.').count()).map(|nested| {
                    let parts: Vec<_> = name.rsplitn(nested, '.').collect();
                    format!("{}, {assembly}", parts.into_iter().rev().collect::<Vec<_>>().join("+"))
                });
                let mut found = spellings.map(|name| self.mark_type_name(here.assembly, &name, Edge::ATTRIBUTE));
                found.find_map(Result::transpose).transpose()?
            }
            _ => None,
        };
        match (ty, arguments.first()) {
            (Some(ty), Some(&Argument::Number(kinds))) => {
                self.marks.mark(Item::Members(ty, Kinds(kinds)), Edge::REFLECTION)
            }
            (Some(ty), Some(Argument::Text(signature))) => {
                let name = signature.split(['(', '`', '~']).next().unwrap_or(signature);
                self.mark_members_named(ty, &name.replace('#', "."), Edge::REFLECTION)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Marks what the visited `[UnsafeAccessor]` method stands for.
    pub(super) fn mark_accessed_member(&mut self, arguments: &Arguments) -> Result<()> {
        const CONSTRUCTOR: Argument = Argument::Number(0);
        let (_, Some(accessor)) = self.context() else { return Ok(()) };
        let (assembly, image) = (accessor.assembly, self.world.image(accessor.assembly));
        let (position, name) = match (&arguments.fixed[..], &arguments.named[..]) {
            ([CONSTRUCTOR], _) => (0, ".ctor"),
            (_, &[(_, Argument::Text(name))]) => (1, name),
            _ => (1, self.world.simple_name(accessor)),
        };
        let signature = self.world.signature_of(accessor)?;
        let mut owner = signature.types.get(usize::from(position)).and_then(|shape| shape.innermost().definition());
        let parameters =
            image.params_of(accessor.row).filter(|&row| image.param(row).is_ok_and(|p| p.sequence == position));
        for row in parameters.flat_map(|row| image.attributes_of(Token::new(Table::Param, row))) {
            if attributes::name_of(&image, row) == "UnsafeAccessorTypeAttribute" {
                let fixed = attributes::arguments_of(&mut self.world, assembly, row).fixed;
                owner = self.type_in_argument(assembly, fixed.first())?;
            }
        }
        let Some(owner) = owner else {
            self.cannot_follow(|_| "gives access to a member of a type that is not known".to_owned());
            return Ok(());
        };
        for method in self.world.methods_named(owner, name) {
            if assembly != World::CORELIB && self.relies_on_callers(method)? {
                self.marks.mark(Item::Unchecked(method), Edge::CALLS);
            }
        }
        self.mark_members_named(owner, name, Edge::CALLS)
    }

    fn mark_members_named(&mut self, ty: TypeId, name: &str, edge: Edge) -> Result<()> {
        let mut methods = self.world.methods_named(ty, name);
        methods.extend(self.accessors_named(ty, name)?);
        methods.into_iter().for_each(|method| self.mark_callable(method, edge));
        self.world.field_named(ty, name).into_iter().for_each(|field| self.marks.mark(Item::Field(field), edge));
        self.world.nested_named(ty, name).into_iter().for_each(|inner| self.marks.mark(Item::WholeType(inner), edge));
        Ok(())
    }

    /// Those of the properties and events of this name.
    pub(super) fn accessors_named(&self, ty: TypeId, name: &str) -> Result<Vec<MethodId>> {
        let members = self.world.properties_and_events_of(ty)?.into_iter().filter(|&(_, known)| known == name);
        let accessors = members.map(|(member, _)| self.world.accessors_of(ty.assembly, member));
        Ok(accessors.collect::<Result<Vec<_>>>()?.concat())
    }
}
