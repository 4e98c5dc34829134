// Each class is one case, which starts at its method Run. Those in Blind can reach what no marker could foresee.
using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using System.Linq.Expressions;
using System.Reflection;
using System.Runtime.CompilerServices;
using static System.Diagnostics.CodeAnalysis.DynamicallyAccessedMemberTypes;

class Program { static void Main() { } }
class Plain { public int Value { get; set; } }
static class Input { public static string Name; public static Type Type; public static object Item; }

namespace Blind
{
    class ComputedType { static object Run() => Type.GetType(Input.Name); }
    class ComputedAssembly { static object Run() => Assembly.Load(Input.Name); }
    class RenamedAssembly { static object Run() => Assembly.Load(new AssemblyName("System.Runtime") { Name = Input.Name }); }
    class PlugIn { static object Run() => Assembly.LoadFrom("plug-in.dll"); }
    class AllTypes { static object Run() => typeof(Plain).Assembly.GetTypes(); }
    class OfAnInstance { static object Run() => Input.Item.GetType().GetProperties(); }
    class Dynamic { static object Run() => ((dynamic)Input.Item).Value; }
    class Json { static object Run() => System.Text.Json.JsonSerializer.Serialize(new Plain()); }
    class ArgumentInAName { static object Run() => Activator.CreateInstance(Type.GetType("System.Lazy`1[[Plain]]")); }
    class ThroughADelegate { static object Run() => new Func<Type, object>(Activator.CreateInstance); }
    class ThroughATree { static object Run() => (Expression<Func<string, Type>>)(name => Type.GetType(name)); }
    class ThroughReflection { static object Run() => typeof(Activator).GetMethods(); }
    class Suppressed { [UnconditionalSuppressMessage("Trimming", "IL2057")] static object Run() => Type.GetType(Input.Name); }
    class Admitted { [RequiresUnreferencedCode("")] static object Run() => Type.GetType(Input.Name); }

    class ThroughAnAccessor
    {
        [UnsafeAccessor(UnsafeAccessorKind.StaticMethod)] static extern Type GetType(Type owner, string name);
        static object Run() => GetType(null, Input.Name);
    }

    class ThroughAReference
    {
        [DynamicallyAccessedMembers(PublicParameterlessConstructor)] static Type kept;
        static void Set(out Type place) => place = Input.Type;
        static object Run() { Set(out kept); return Activator.CreateInstance(kept); }
    }

    class ThroughABaseType
    {
        class Maker<[DynamicallyAccessedMembers(PublicMethods)] T> { }
        class Careless<T> : Maker<T> { }
        static object Run() => typeof(Careless<Plain>);
    }

    class OverrideAsksMore
    {
        interface IMaker { object Make(Type type); }
        class Maker : IMaker { public object Make([DynamicallyAccessedMembers(PublicParameterlessConstructor)] Type type) => Activator.CreateInstance(type); }
        static object Run() => ((IMaker)new Maker()).Make(Input.Type);
    }

    class OverridePromisesLess
    {
        interface ISource { [return: DynamicallyAccessedMembers(PublicParameterlessConstructor)] Type Get(); }
        class Source : ISource { public Type Get() => Input.Type; }
        static object Run() => Activator.CreateInstance(((ISource)new Source()).Get());
    }
}

namespace Followed
{
    class ConstantType { static object Run() => Activator.CreateInstance(Type.GetType("Plain")); }
    class ConstantAssembly { static object Run() => Assembly.Load("system.linq"); }
    class KnownProperties { static object Run() => typeof(Plain).GetProperty("Value").GetValue(new Plain()); }
    class OnlyAName { static object Run() => Input.Item.GetType().Name; }
    class Query { static object Run() => new List<int> { 2, 1 }.Order().Select(n => $"{n}").ToArray(); }
    class Pattern { static object Run() => System.Text.RegularExpressions.Regex.IsMatch(Input.Name, "a+"); }
}
