//! The methods and fields that stand for constants: those of an assembly's embedded `ILLink.Substitutions.xml`, and its
//! `[FeatureSwitchDefinition]` properties whose switch the program sets.

use ilrun_metadata::{Element, Table, Token};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::attributes::{self, Argument};
use crate::linker_xml::{Features, Node};
use crate::world::{AssemblyId, Shape, TypeId, World};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Substitute {
    /// The method must not be called.
    Removed,
    Nothing,
    Null,
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Text(String),
}

#[derive(Default)]
pub(crate) struct Substitutions(FxHashMap<Token, Substitute>);

impl Substitutions {
    pub fn of(world: &mut World, assembly: AssemblyId, features: &Features) -> Result<Self> {
        let mut all = Self::default();
        all.add_switches(world, assembly, features)?;
        for xml in world.resources_named(assembly, |name| name.ends_with("ILLink.Substitutions.xml"))? {
            for element in Node::parse(xml, features)?.children {
                if element.label() == "*" || world.find(element.label())? == Some(assembly) {
                    for node in element.children.iter().filter(|node| node.tag == "type") {
                        let types = node.types(world, assembly)?.into_iter().flat_map(|found| found.ty);
                        types.filter(|ty| ty.assembly == assembly).try_for_each(|ty| all.add_type(world, ty, node))?;
                    }
                }
            }
        }
        Ok(all)
    }

    pub fn get(&self, member: Token) -> Option<&Substitute> {
        self.0.get(&member)
    }

    fn add_switches(&mut self, world: &mut World, assembly: AssemblyId, features: &Features) -> Result<()> {
        let image = world.image(assembly);
        for property in (1..=image.row_count(Table::Property)).map(|row| Token::new(Table::Property, row)) {
            for row in image.attributes_of(property) {
                if attributes::name_of(&image, row) == "FeatureSwitchDefinitionAttribute"
                    && let [Argument::Text(switch)] = attributes::arguments_of(world, assembly, row).fixed[..]
                    && let Some(value) = features.get(switch)
                    && let [getter] = world.accessors_of(assembly, property)?[..]
                {
                    self.0.insert(getter.token(), Substitute::Int(value.into()));
                }
            }
        }
        Ok(())
    }

    fn add_type(&mut self, world: &mut World, ty: TypeId, element: &Node) -> Result<()> {
        for node in &element.children {
            match (node.tag.as_str(), node.get("body")) {
                ("method", Some(body @ ("stub" | "remove"))) => {
                    for method in node.methods(world, ty)? {
                        let returns = world.signature_of(method)?.types.swap_remove(0);
                        let value =
                            if body == "stub" { constant(world, &returns, node)? } else { Some(Substitute::Removed) };
                        self.0.extend(value.map(|value| (method.token(), value)));
                    }
                }
                ("field", _) => {
                    if let Some(field) = node.field(world, ty)
                        && let shape = world.type_of_field(field)?
                        && let Some(value @ Substitute::Int(_)) = constant(world, &shape, node)?
                    {
                        self.0.insert(field.token(), value);
                    }
                }
                ("type", _) => {
                    let nested = world.nested_named(ty, node.label());
                    nested.map_or(Ok(()), |nested| self.add_type(world, nested, node))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The element's value, or else the type's default. `None` leaves the member as it is.
fn constant<'a>(world: &mut World<'a>, shape: &Shape<'a>, node: &Node) -> Result<Option<Substitute>> {
    use Element::*;
    let (Some(ty), value) = (shape.definition(), node.get("value")) else { return Ok(None) };
    let number = value.unwrap_or("0");
    Ok(match world.element_of(ty) {
        Some(Void) => Some(Substitute::Nothing),
        Some(Boolean) => Some(Substitute::Int(node.flag("value").unwrap_or(false).into())),
        Some(I1 | U1 | I2 | U2 | I4 | U4) => number.parse().ok().map(|number: i64| Substitute::Int(number as i32)),
        Some(I8 | U8) => number.parse().ok().map(|number: i128| Substitute::Long(number as i64)),
        Some(R4) => number.parse().ok().map(Substitute::Float),
        Some(R8) => number.parse().ok().map(Substitute::Double),
        Some(String) => Some(value.map_or(Substitute::Null, |text| Substitute::Text(text.to_owned()))),
        _ => (!world.is_value_type(ty)?).then_some(Substitute::Null),
    })
}
