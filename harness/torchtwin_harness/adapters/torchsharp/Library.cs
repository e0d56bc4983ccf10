// TorchSharp, loaded by path and reached by reflection, so that this worker needs no package and fits any release.

using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Runtime.InteropServices;
using System.Runtime.Loader;

static class Library
{
    public static Assembly Assembly;
    public static Type Torch, Tensor, TensorIndex, Parameter, Scalar, ScalarType, Module;

    public static readonly Dictionary<string, string> Dtypes = new()
    {
        ["bool"] = "Bool", ["uint8"] = "Byte", ["int8"] = "Int8", ["int16"] = "Int16", ["int32"] = "Int32",
        ["int64"] = "Int64", ["float16"] = "Float16", ["bfloat16"] = "BFloat16", ["float32"] = "Float32",
        ["float64"] = "Float64", ["complex64"] = "ComplexFloat32", ["complex128"] = "ComplexFloat64",
    };

    static readonly Dictionary<(Type, string), MethodInfo[]> methods = [];

    public static void Load(string path)
    {
        // A project's build puts the native libraries here, and tells only its own program so.
        var system = OperatingSystem.IsMacOS() ? "osx" : "linux";
        var platform = $"{system}-{RuntimeInformation.ProcessArchitecture}".ToLowerInvariant();
        var folder = Path.Combine(Path.GetDirectoryName(path), "runtimes", platform, "native");
        AssemblyLoadContext.Default.ResolvingUnmanagedDll += (_, name) =>
            NativeLibrary.TryLoad(Path.Combine(folder, $"lib{name}.{(system == "osx" ? "dylib" : "so")}"),
                out var handle) ? handle : 0;
        Assembly = Assembly.LoadFrom(path);
        Type Find(string name) => Assembly.GetType($"TorchSharp.{name}", throwOnError: true);
        (Torch, Tensor, TensorIndex) = (Find("torch"), Find("torch+Tensor"), Find("torch+TensorIndex"));
        (Parameter, Scalar, ScalarType, Module) =
            (Find("Modules.Parameter"), Find("Scalar"), Find("torch+ScalarType"), Find("torch+nn+Module"));
        NativeLibrary.TryLoad(Path.Combine(folder, system == "osx" ? "libtorch_cpu.dylib" : "libtorch_cpu.so"), out _);
    }

    /// <summary>The overloads that reflection can call.</summary>
    public static MethodInfo[] Methods(Type type, string name)
    {
        if (methods.TryGetValue((type, name), out var known)) return known;
        var flags = BindingFlags.Public | BindingFlags.Instance | BindingFlags.Static | BindingFlags.FlattenHierarchy;
        return methods[(type, name)] = type.GetMember(name, MemberTypes.Method, flags).Cast<MethodInfo>()
            .Where(method => !method.IsGenericMethod
                && !method.GetParameters().Any(each => each.ParameterType.IsByRefLike)).ToArray();
    }

    /// <summary>The extension methods of a tensor or a module, such as `to`.</summary>
    public static MethodInfo[] Extensions(object target, string name)
    {
        if (Tensor.IsInstanceOfType(target))
            return Methods(Assembly.GetType("TorchSharp.TensorExtensionMethods"), name);
        if (!Module.IsInstanceOfType(target)) return [];
        return Assembly.GetType("TorchSharp.ModuleExtensionMethods").GetMember(name).Cast<MethodInfo>()
            .Select(method => method.IsGenericMethod ? method.MakeGenericMethod(Module) : method).ToArray();
    }

    /// <summary>The static class that a name such as `nn.functional` stands for, or null.</summary>
    public static Type Namespace(string path) =>
        path.Split('.', StringSplitOptions.RemoveEmptyEntries)
            .Aggregate(Torch, (type, name) => type?.GetNestedType(name));

    public static MethodInfo[] Functions(string path)
    {
        int dot = path.LastIndexOf('.');
        var name = path == "optim.RMSprop" ? "RMSProp" : path[(dot + 1)..];
        // TorchSharp's `save` and `load` have a format of their own.
        return path is "save" or "load" || Namespace(path[..(dot + 1)]) is not { } type ? [] : Methods(type, name);
    }

    /// <summary>A call that the worker makes for its own needs. A type as the target means a static method.</summary>
    public static object Call(object target, string name, params object[] args)
    {
        var method = Methods(target as Type ?? target.GetType(), name).First(each =>
            each.GetParameters() is var parameters && parameters.Length >= args.Length && parameters.All(
                one => one.Position < args.Length
                    ? one.ParameterType.IsInstanceOfType(args[one.Position]) : one.HasDefaultValue));
        object[] all = [.. args, .. Enumerable.Repeat(Type.Missing, method.GetParameters().Length - args.Length)];
        return method.Invoke(target, BindingFlags.DoNotWrapExceptions, null, all, null);
    }

    public static object Get(object target, string name) => Call(target, $"get_{name}");

    public static object Dtype(string name) =>
        Dtypes.TryGetValue(name, out var own)
            ? Enum.Parse(ScalarType, own) : throw new Unsupported($"{name} is missing");

    public static string DtypeName(object dtype) =>
        Dtypes.Keys.FirstOrDefault(name => Dtype(name).Equals(dtype))
            ?? throw new Unsupported($"the worker lacks {dtype}");
}
