//! What assemblies, types, fields and attributes need.

use ilrun_metadata::flags::{fields, methods, types};
use ilrun_metadata::{Table, Token};

use super::{Edge, Item, Marker};
use crate::Result;
use crate::annotations::Place;
use crate::attributes;
use crate::world::{AssemblyId, FieldId, Found, Shape, Target, TypeId};

impl<'a> Marker<'a> {
    pub(super) fn visit_assembly(&mut self, assembly: AssemblyId) -> Result<()> {
        self.undescribed.push(assembly);
        self.mark_static_constructor(TypeId { assembly, row: 1 });
        if self.world.assembly(assembly).name == "System.Linq.Expressions" {
            self.marks.mark(Item::Operators, Edge::REFLECTION);
        }
        // `Assembly.EntryPoint` hands it out with no annotation.
        if let Some(entry) = self.world.entry_point(assembly) {
            self.marks.mark(Item::Method(entry), Edge::REFLECTION);
        }
        self.check_resources(assembly)?;
        [Table::Assembly, Table::Module]
            .into_iter()
            .try_for_each(|table| self.mark_attributes(assembly, Token::new(table, 1)))
    }

    pub(super) fn visit_type(&mut self, ty: TypeId) -> Result<()> {
        let (assembly, image) = (ty.assembly, self.world.image(ty.assembly));
        let definition = image.type_def(ty.row)?;
        self.marks.mark(Item::Assembly(assembly), Edge::MEMBER_OF);
        if let Some(outer) = self.world.enclosing(ty) {
            self.marks.mark(Item::Type(outer), Edge::MEMBER_OF);
        }
        self.mark_type_token(assembly, definition.extends, Edge::INHERITS)?;
        for row in image.interface_impls_of(ty.row) {
            self.mark_type_token(assembly, image.interface_impl(row)?.interface, Edge::INHERITS)?;
        }
        self.mark_generic_parameters(assembly, ty.token())?;
        self.mark_attributes(assembly, ty.token())?;
        for (member, _) in self.world.properties_and_events_of(ty)? {
            self.mark_attributes(assembly, member)?;
        }

        // A struct exists wherever its type is used, with no constructor.
        let is_value_type = self.world.is_value_type(ty)?;
        if is_value_type || self.has_attribute(assembly, ty.token(), "DynamicInterfaceCastableImplementationAttribute")
        {
            self.marks.mark(Item::Instances(ty), Edge::CREATES);
        }
        self.mark_layout(ty, is_value_type || definition.flags & types::LAYOUT_MASK != types::AUTO_LAYOUT)?;
        self.mark_marshalling(ty)?;

        // To build a method table, the runtime compares signatures.
        for method in self.world.methods_of(ty) {
            let row = image.method_def(method.row)?;
            if row.flags & methods::VIRTUAL != 0 {
                self.mark_signature(assembly, row.signature, Edge::USES)?;
                // An override inherits them.
                self.mark_attributes(assembly, method.token())?;
            } else if row.flags & methods::SPECIAL_NAME != 0 && row.name.starts_with("op_") {
                self.marks.mark_when(Item::Operators, Item::Method(method), Edge::REFLECTION);
            }
        }
        self.await_static_overrides(ty)
    }

    fn mark_layout(&mut self, ty: TypeId, is_fixed: bool) -> Result<()> {
        for field in self.world.fields_of(ty) {
            let flags = self.world.image(ty.assembly).field_flags(field.row);
            // An enum's members are constants, and reflection reads their attributes.
            if flags & fields::LITERAL != 0 || (is_fixed && flags & fields::STATIC == 0) {
                self.marks.mark(Item::Field(field), Edge::LAYOUT);
            } else if let shape = self.world.type_of_field(field)?
                && matches!(shape.unmodified(), Shape::Named { is_value: true, .. })
            {
                self.mark_shape(&shape, Edge::LAYOUT)?;
            }
        }
        Ok(())
    }

    pub(super) fn visit_field(&mut self, field: FieldId) -> Result<()> {
        let (owner, shape) = (self.world.owner_of_field(field), self.world.type_of_field(field)?);
        self.marks.mark(Item::Type(owner), Edge::MEMBER_OF);
        self.mark_shape(&shape, Edge::USES)?;
        if self.world.image(field.assembly).field_flags(field.row) & (fields::STATIC | fields::LITERAL)
            == fields::STATIC
        {
            self.mark_static_constructor(owner);
        }
        self.mark_custom_marshaler(field.assembly, field.token())?;
        self.mark_attributes(field.assembly, field.token())
    }

    pub(super) fn visit_whole_type(&mut self, ty: TypeId) -> Result<()> {
        self.marks.mark(Item::Type(ty), Edge::MEMBER_OF);
        self.world.methods_of(ty).for_each(|method| self.mark_callable(method, Edge::KEPT));
        self.world.fields_of(ty).for_each(|field| self.marks.mark(Item::Field(field), Edge::KEPT));
        self.world.nested_in(ty).into_iter().for_each(|inner| self.marks.mark(Item::WholeType(inner), Edge::KEPT));
        Ok(())
    }

    pub(super) fn mark_static_constructor(&mut self, ty: TypeId) {
        for constructor in self.world.methods_named(ty, ".cctor") {
            self.marks.mark(Item::Method(constructor), Edge::INITIALISER);
        }
    }

    pub(super) fn mark_generic_parameters(&mut self, assembly: AssemblyId, owner: Token) -> Result<()> {
        let image = self.world.image(assembly);
        for parameter in image.generic_params_of(owner) {
            self.mark_attributes(assembly, Token::new(Table::GenericParam, parameter))?;
            for row in image.constraints_of(parameter) {
                self.mark_type_token(assembly, image.generic_param_constraint(row)?.constraint, Edge::USES)?;
            }
        }
        Ok(())
    }

    pub(super) fn mark_signature(&mut self, assembly: AssemblyId, signature: &[u8], edge: Edge) -> Result<()> {
        self.world.signature(assembly, signature)?.types.iter().try_for_each(|shape| self.mark_shape(shape, edge))
    }

    /// The token may be nil.
    pub(super) fn mark_type_token(&mut self, assembly: AssemblyId, token: Token, edge: Edge) -> Result<()> {
        if token.is_nil() {
            Ok(())
        } else {
            self.world.shape(assembly, token).and_then(|shape| self.mark_shape(&shape, edge))
        }
    }

    pub(super) fn mark_shape(&mut self, shape: &Shape<'a>, edge: Edge) -> Result<()> {
        match shape {
            Shape::Named { found, arguments, .. } => {
                let owner = self.mark_found(found, edge).map(|ty| (ty.assembly, ty.token()));
                self.mark_generic_arguments(owner, arguments, edge)
            }
            Shape::Compound(_, _, parts) => parts.iter().try_for_each(|part| self.mark_shape(part, edge)),
            Shape::TypeParameter(_) | Shape::MethodParameter(_) => Ok(()),
        }
    }

    /// Marks the arguments of a generic type or method, with the members that its parameters ask of them.
    pub(super) fn mark_generic_arguments(
        &mut self,
        owner: Option<(AssemblyId, Token)>,
        arguments: &[Shape<'a>],
        edge: Edge,
    ) -> Result<()> {
        for (number, argument) in (0..).zip(arguments) {
            self.mark_shape(argument, edge)?;
            if let Some((assembly, owner)) = owner {
                let kinds = self.hints(assembly)?.annotations.at(owner, Place::Generic(number));
                self.require_of_argument(argument, kinds, (assembly, owner))?;
            }
        }
        Ok(())
    }

    pub(super) fn mark_found(&mut self, found: &Found<'a>, edge: Edge) -> Option<TypeId> {
        found.forwarders.iter().for_each(|&forwarder| self.marks.mark(Item::Assembly(forwarder), Edge::FORWARDED));
        self.marks.mark(found.ty.map_or_else(Item::Missing, Item::Type), edge);
        found.ty.ok()
    }

    /// Marks the types in a name that reflection would take, and gives the outermost.
    pub(super) fn mark_type_name(&mut self, from: AssemblyId, name: &str, edge: Edge) -> Result<Option<TypeId>> {
        let found = self.world.types_in_name(from, name)?;
        let types: Vec<_> = found.iter().map(|found| self.mark_found(found.as_ref()?, edge)).collect();
        Ok(types[0])
    }

    pub(super) fn has_attribute(&self, assembly: AssemblyId, owner: Token, name: &str) -> bool {
        let image = self.world.image(assembly);
        image.attributes_of(owner).any(|row| attributes::name_of(&image, row) == name)
    }

    /// Marks all that making the attributes of a row takes.
    pub(super) fn mark_attributes(&mut self, assembly: AssemblyId, owner: Token) -> Result<()> {
        let image = self.world.image(assembly);
        for row in image.attributes_of(owner) {
            let constructor = self.mark_member(assembly, image.custom_attribute(row)?.constructor, Edge::ATTRIBUTE)?;
            let Target::Method(constructor) = constructor else { continue };
            let arguments = attributes::arguments_of(&mut self.world, assembly, row);
            for name in &arguments.types {
                self.mark_type_name(assembly, name, Edge::ATTRIBUTE)?;
            }
            // Only a debugger uses the members of a proxy.
            if attributes::name_of(&image, row) == "DebuggerTypeProxyAttribute" {
                continue;
            }
            for (number, &argument) in (1..).zip(&arguments.fixed) {
                let place = (constructor.assembly, constructor.token(), Place::Parameter(number));
                self.require_of_attribute_argument(assembly, argument, place)?;
            }
            for &(name, argument) in &arguments.named {
                for class in self.world.ancestry(self.world.owner_of(constructor))? {
                    for setter in self.world.methods_named(class, &format!("set_{name}")) {
                        self.mark_callable(setter, Edge::ATTRIBUTE);
                        let place = (class.assembly, setter.token(), Place::Parameter(1));
                        self.require_of_attribute_argument(assembly, argument, place)?;
                    }
                    if let Some(field) = self.world.field_named(class, name) {
                        self.marks.mark(Item::Field(field), Edge::ATTRIBUTE);
                        self.require_of_attribute_argument(
                            assembly,
                            argument,
                            (class.assembly, field.token(), Place::Itself),
                        )?;
                    }
                }
            }
            match attributes::name_of(&image, row) {
                "DynamicDependencyAttribute" => self.mark_dynamic_dependency(&arguments.fixed)?,
                "UnsafeAccessorAttribute" => self.mark_accessed_member(&arguments)?,
                "UnsafeAccessorTypeAttribute" => _ = self.type_in_argument(assembly, arguments.fixed.first())?,
                _ => {}
            }
        }
        Ok(())
    }
}
