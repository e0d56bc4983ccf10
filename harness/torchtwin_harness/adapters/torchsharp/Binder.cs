// Chooses among TorchSharp's overloads as the compiler would, and writes the call as C# for a finding's script.

using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Linq.Expressions;
using System.Numerics;
using System.Reflection;
using System.Text.Json;

class Unsupported(string message) : Exception(message);

record Name(string Text);
record Slice(Argument[] Bounds);
record Callback(long Number);

/// <summary>A value from a request. One that the harness holds has a name in the script.</summary>
record Argument(object Value, string Source = "");

/// <summary>An argument as a parameter's type. The overload whose conversions cost the least is taken.</summary>
record Converted(Func<object> Make, string Source, int Cost = 0);

record Binding(MethodInfo Method, Converted[] Values, string Source, int Cost);

/// <param name="optimizer">The class whose parameter groups a dict stands for.</param>
class Binder(Type optimizer = null)
{
    // TorchSharp's names for PyTorch's keywords. Case and underscores are ignored as well.
    static readonly Dictionary<string, string[]> Keywords = new()
    {
        ["lr"] = ["learningRate"],
        ["gradient"] = ["grad_tensors"],
        ["dim"] = ["dims", "dimension", "dimensions"],
        ["dtype"] = ["type"],
        ["tolerance_grad"] = ["tolerange_grad"],
    };

    static readonly Dictionary<string, string[]> Pairs = new()
    {
        ["betas"] = ["beta1", "beta2"],
        ["etas"] = ["etaminus", "etaplus"],
        ["step_sizes"] = ["min_step", "max_step"],
    };

    // What conversions have made. It is ours to dispose, or the library would be blamed for the leak.
    readonly List<IDisposable> temporaries = [];

    public Binding Choose(IEnumerable<MethodInfo> overloads, Argument[] args, Dictionary<string, Argument> kwargs) =>
        overloads.Select(method => Bind(method, args, Split(kwargs))).Where(found => found != null)
            .MinBy(found => found.Cost);

    public object Invoke(Binding binding, object target)
    {
        try
        {
            var values = binding.Values.Select(value => value.Make()).ToArray();
            return binding.Method.Invoke(target, BindingFlags.DoNotWrapExceptions, null, values, null);
        }
        finally
        {
            temporaries.ForEach(temporary => temporary.Dispose());
        }
    }

    public static string Spell(Type type) =>
        Nullable.GetUnderlyingType(type) is { } plain ? Spell(plain) + "?"
        : type == typeof(long) ? "long"
        : type == typeof(double) ? "double"
        : type.IsGenericType
            ? $"{type.Name.Split('`')[0]}<{string.Join(", ", type.GetGenericArguments().Select(Spell))}>"
        : type.IsNested && type != Library.Tensor && type != Library.TensorIndex
            ? $"{Spell(type.DeclaringType)}.{type.Name}"
        : type.Name;

    static Dictionary<string, Argument> Split(Dictionary<string, Argument> kwargs) =>
        kwargs.SelectMany(item =>
            Pairs.TryGetValue(item.Key, out var names) && item.Value.Value is Argument[] { Length: 2 } pair
            ? names.Zip(pair, KeyValuePair.Create) : [item]).ToDictionary();

    static bool Alike(string one, string other) =>
        string.Equals(one.Replace("_", ""), other.Replace("_", ""), StringComparison.OrdinalIgnoreCase);

    static bool Means(string keyword, string name) =>
        Alike(keyword, name) || Keywords.GetValueOrDefault(keyword, []).Any(other => Alike(other, name));

    Binding Bind(MethodInfo method, Argument[] args, Dictionary<string, Argument> kwargs)
    {
        var parameters = method.GetParameters();
        int last = parameters.Length - 1;
        bool spread = last >= 0 && args.Length > last && args[last].Value is not Argument[]
            && parameters[last].IsDefined(typeof(ParamArrayAttribute));
        if (spread) args = [.. args[..last], new(args[last..])];
        if (args.Length > parameters.Length) return null;
        List<Converted> values = [];
        List<string> sources = [];
        foreach (var parameter in parameters)
        {
            var keyword = kwargs.Keys.FirstOrDefault(key => Means(key, parameter.Name));
            var given = values.Count < args.Length ? args[values.Count] : keyword == null ? null : kwargs[keyword];
            if (values.Count >= args.Length && keyword != null) kwargs.Remove(keyword);
            if (parameter.HasDefaultValue && (given == null || (given.Value == null && parameter.DefaultValue == null)))
            {
                values.Add(new(() => Type.Missing, "", 1));
                continue;
            }
            if (given == null || Convert(given, parameter.ParameterType) is not { } value) return null;
            sources.Add(sources.Count == values.Count && values.Count < args.Length
                ? value.Source : $"{Identifier(parameter.Name)}: {value.Source}");
            values.Add(value with { Cost = 20 * value.Cost });
        }
        return kwargs.Count > 0 ? null : new(method, [.. values], string.Join(", ", sources),
            values.Sum(value => value.Cost) + (spread ? 10 : 0));
    }

    public static string Identifier(string name) =>
        name is "float" or "double" or "int" or "long" or "short" or "bool" or "byte" or "char" or "out" or "base"
            ? "@" + name : name;

    public Converted Convert(Argument argument, Type type)
    {
        object value = argument.Value;
        if (Nullable.GetUnderlyingType(type) is { } plain)
            return value == null ? new(() => null, $"({Spell(type)})null") : Convert(argument, plain);
        if (type == Library.TensorIndex) return Index(argument);
        if (type == Library.Scalar && value is long or double or bool or Complex)
        {
            var number = Convert(argument, value.GetType());
            var cast = type.GetMethod("op_Implicit", [value.GetType()]);
            return new(() => Temporary(cast.Invoke(null, [value])), $"(Scalar)({number.Source})", 2);
        }
        if (Element(type) is { } element && value is not (null or byte[]))
            return value is Argument[] items ? Array(items, element, 0) : Array([argument], element, 5);
        return value switch
        {
            long n when type == typeof(long) => new(() => n, $"{n}L"),
            long n when type == typeof(int) && n == (int)n => new(() => (int)n, $"{n}", 1),
            long n when type == typeof(double) || type == typeof(float) =>
                Convert(new((double)n), type) with { Cost = 4 },
            double x when type == typeof(double) => new(() => x, Spell(x)),
            double x when type == typeof(float) => new(() => (float)x, $"(float)({Spell(x)})", 3),
            Complex z when type == typeof(Complex) =>
                new(() => z, $"new Complex({Spell(z.Real)}, {Spell(z.Imaginary)})"),
            bool flag when type == typeof(bool) => new(() => flag, flag ? "true" : "false"),
            string text when type == typeof(string) => new(() => text, JsonSerializer.Serialize(text)),
            string text when type.IsEnum => Member(type, text),
            Name name when type == Library.ScalarType => Member(type, Library.Dtypes.GetValueOrDefault(name.Text, "")),
            Argument[] items when type.FullName.StartsWith("System.ValueTuple") => Tuple(items, type),
            Dictionary<string, Argument> group when optimizer != null => Group(group, type),
            Callback callback when type == Expression.GetFuncType(Library.Tensor) =>
                new(() => Closure(callback), argument.Source),
            byte[] when type == typeof(byte[]) => new(() => value, argument.Source),
            _ when value?.GetType().Assembly == Library.Assembly && type.IsInstanceOfType(value) =>
                new(() => value, argument.Source),
            null when type == Library.Tensor => new(() => null, "(Tensor)null"),
            _ => null,
        };
    }

    static string Spell(double x) =>
        double.IsNaN(x) ? "double.NaN"
        : double.IsInfinity(x) ? (x > 0 ? "double.PositiveInfinity" : "double.NegativeInfinity")
        : x.ToString("R", CultureInfo.InvariantCulture) + "d";

    object Temporary(object made)
    {
        temporaries.Add((IDisposable)made);
        return made;
    }

    static Type Element(Type type) =>
        type.IsSZArray ? type.GetElementType()
        : type.IsInterface && type.GetGenericArguments() is [{ IsByRefLike: false } element]
            && type.IsAssignableFrom(element.MakeArrayType()) ? element
        : null;

    static Converted Member(Type type, string text) =>
        Enum.GetNames(type).FirstOrDefault(name => Alike(name, text)) is { } found
            ? new(() => Enum.Parse(type, found), $"{Spell(type)}.{found}") : null;

    Converted Array(Argument[] items, Type element, int cost)
    {
        var parts = items.Select(item => Convert(item, element)).ToList();
        if (parts.Contains(null)) return null;
        object Make()
        {
            var array = System.Array.CreateInstance(element, parts.Count);
            for (int i = 0; i < parts.Count; i++) array.SetValue(parts[i].Make(), i);
            return array;
        }
        var source = $"new {Spell(element)}[] {{ {string.Join(", ", parts.Select(part => part.Source))} }}";
        return new(Make, source, cost + parts.Select(part => part.Cost).DefaultIfEmpty().Max());
    }

    Converted Tuple(Argument[] items, Type type)
    {
        var parts = items.Zip(type.GetGenericArguments(), Convert).ToList();
        if (items.Length != type.GetGenericArguments().Length || parts.Contains(null)) return null;
        var source = $"({string.Join(", ", parts.Select(part => part.Source))})";
        return new(() => Activator.CreateInstance(type, parts.Select(part => part.Make()).ToArray()), source, 1);
    }

    Converted Index(Argument key)
    {
        Converted Made(string name, params Argument[] args) =>
            Choose(Library.Methods(Library.TensorIndex, name), args, []) is { } found
                ? new(() => new Binder().Invoke(found, null), $"TensorIndex.{name}({found.Source})") : null;
        Converted Field(string name) =>
            new(() => Library.TensorIndex.GetField(name).GetValue(null), $"TensorIndex.{name}");
        return key.Value switch
        {
            null => Field("None"),
            Name { Text: "..." } => Field("Ellipsis"),
            bool => Made("Bool", key),
            long => Made("Single", key),
            Slice slice => Made("Slice", slice.Bounds),
            Argument[] rows when Convert(key, typeof(long[])) is { } list => new(
                () => Library.Call(Library.TensorIndex, "Tensor",
                    Temporary(Library.Tensor.GetMethod("op_Implicit", [typeof(long[])]).Invoke(null, [list.Make()]))),
                $"TensorIndex.Tensor(torch.tensor({list.Source}))"),
            _ => Made("Tensor", key),
        };
    }

    Converted Group(Dictionary<string, Argument> group, Type type)
    {
        Type kind = optimizer.GetNestedType("ParamGroup"), options = optimizer.GetNestedType("Options");
        if (!type.IsAssignableFrom(kind) || !group.TryGetValue("params", out var listed)) return null;
        if (Convert(listed, Library.Parameter.MakeArrayType()) is not { } parameters) return null;
        var made = Activator.CreateInstance(options);
        List<string> settings = [];
        foreach (var (keyword, given) in Split(group).Where(item => item.Key != "params"))
        {
            var field = options.GetFields().FirstOrDefault(each => Means(keyword, each.Name));
            var property = options.GetProperties().FirstOrDefault(each => Means(keyword, each.Name));
            if ((field?.FieldType ?? property?.PropertyType) is not { } wanted
                || Convert(given, wanted) is not { } value) return null;
            field?.SetValue(made, value.Make());
            property?.SetValue(made, value.Make());
            settings.Add($"{field?.Name ?? property.Name} = {value.Source}");
        }
        var own = $"new {Spell(options)} {{ {string.Join(", ", settings)} }}";
        var source = $"new {Spell(kind)}({parameters.Source}, {own})";
        return new(() => Activator.CreateInstance(kind, parameters.Make(), made), source);
    }

    static object Closure(Callback callback) =>
        typeof(Binder).GetMethod(nameof(Typed), BindingFlags.Static | BindingFlags.NonPublic)
            .MakeGenericMethod(Library.Tensor).Invoke(null, [callback]);

    static Func<T> Typed<T>(Callback callback) => () => (T)Worker.CallBack(callback.Number);
}
