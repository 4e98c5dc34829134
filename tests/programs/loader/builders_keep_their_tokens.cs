// A member has its builder's token, also where types are defined in turns. Reserved flags are dropped, and what is
// named twice has one token.
using System;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;

var module = AssemblyBuilder.DefineDynamicAssembly(new("Turns"), AssemblyBuilderAccess.Run).DefineDynamicModule("Turns");
TypeBuilder[] types = [module.DefineType("Left", TypeAttributes.Public), module.DefineType("Right", TypeAttributes.Public)];
var members = Enumerable.Range(0, 4).SelectMany(turn =>
{
    var type = types[turn % 2];
    var method = type.DefineMethod("get_P" + turn, MethodAttributes.Public | MethodAttributes.RequireSecObject, typeof(int), []);
    method.GetILGenerator().Emit(OpCodes.Ldc_I4, turn);
    method.GetILGenerator().Emit(OpCodes.Ret);
    type.DefineProperty("P" + turn, (PropertyAttributes)(-1), typeof(int), []).SetGetMethod(method);
    type.DefineEvent("E" + turn, turn < 2 ? (EventAttributes)(-1) : EventAttributes.RTSpecialName, typeof(Action)).SetAddOnMethod(method);
    return new MemberInfo[] { method, type.DefineField("F" + turn, typeof(int), FieldAttributes.Public) };
}).ToArray();
try { ((FieldBuilder)members[1]).SetOffset(-1); }
catch (ArgumentException) { Console.WriteLine("no negative offset"); }

foreach (var member in members)
{
    var made = ((TypeBuilder)member.DeclaringType).CreateType().GetMember(member.Name)[0];
    Console.WriteLine($"{made.Name} {made.MetadataToken == member.MetadataToken} {made.Module.ResolveMember(made.MetadataToken) == made}");
}
var left = types[0].CreateType();
foreach (var property in left.GetProperties())
    Console.WriteLine($"{property.Name} {property.GetValue(Activator.CreateInstance(left))} {property.Attributes} {property.GetMethod.Attributes}");
Console.WriteLine(string.Join(" ", left.GetEvents().Select(it => it.Attributes)));
Console.WriteLine(module.GetTypeMetadataToken(typeof(Uri)) == module.GetTypeMetadataToken(typeof(Uri)));
Console.WriteLine(module.GetMethodMetadataToken(typeof(Uri).GetMethod("ToString")) == module.GetMethodMetadataToken(typeof(Uri).GetMethod("ToString")));
