// What each request does. It translates spelling, and never repairs behaviour.

using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading;
using static Library;
using BindingFlags = System.Reflection.BindingFlags;
using MethodInfo = System.Reflection.MethodInfo;

static class Requests
{
    public static readonly object Method = new();

    static readonly Dictionary<string, (string Method, string Sign)> Operators = new()
    {
        ["add"] = ("Addition", "+"), ["sub"] = ("Subtraction", "-"), ["mul"] = ("Multiply", "*"),
        ["truediv"] = ("Division", "/"), ["mod"] = ("Modulus", "%"), ["and"] = ("BitwiseAnd", "&"),
        ["or"] = ("BitwiseOr", "|"), ["xor"] = ("ExclusiveOr", "^"), ["eq"] = ("Equality", "=="),
        ["ne"] = ("Inequality", "!="), ["lt"] = ("LessThan", "<"), ["le"] = ("LessThanOrEqual", "<="),
        ["gt"] = ("GreaterThan", ">"), ["ge"] = ("GreaterThanOrEqual", ">="),
    };

    // Python's operators that are methods here. C#'s `+=` would make a new tensor.
    static readonly Dictionary<string, string> Spellings = new()
    {
        ["__call__"] = "call", ["__exit__"] = "Dispose", ["__neg__"] = "neg", ["__abs__"] = "abs",
        ["__invert__"] = "bitwise_not", ["__pow__"] = "pow", ["__matmul__"] = "matmul",
        ["__floordiv__"] = "floor_divide",
        ["__iadd__"] = "add_", ["__isub__"] = "sub_", ["__imul__"] = "mul_", ["__itruediv__"] = "div_",
    };

    public static object Make(string dtype, long[] shape, byte[] data, long[] strides, long offset, bool requiresGrad)
    {
        var carrier = Dtype(dtype == "bfloat16" ? "float32" : dtype);
        using var probe = (IDisposable)Call(Torch, "empty", new long[] { 0 }, carrier);
        long[] size = strides == null ? shape : [data.Length / (long)Call(probe, "element_size")];
        var tensor = Call(Torch, "empty", size, carrier);
        Call(tensor, "ReadBytesFromStream", new MemoryStream(data), 1 << 16);
        if (dtype == "bfloat16") tensor = Replace(tensor, "to_type", Dtype(dtype));
        if (strides != null) tensor = Replace(Replace(tensor, "as_strided", shape, strides, offset), "detach");
        // An optimizer takes only parameters, and a parameter is a tensor in all else.
        return requiresGrad ? Activator.CreateInstance(Parameter, tensor, true) : tensor;
    }

    static object Replace(object tensor, string method, params object[] args)
    {
        using ((IDisposable)tensor) return Call(tensor, method, args);
    }

    public static object Read(object tensor, bool values)
    {
        if ((bool)Get(tensor, "is_sparse")) throw new Unsupported("the worker reads only strided tensors");
        var (dtype, shape, data) = (DtypeName(Get(tensor, "dtype")), Get(tensor, "shape"), new MemoryStream());
        if (values)
        {
            using var detached = (IDisposable)Call(tensor, "detach");
            using var plain = (IDisposable)Call(Torch, "empty", shape, Dtype(dtype == "bfloat16" ? "float32" : dtype));
            Call(plain, "copy_", detached);
            Call(plain, "WriteBytesToStream", data, 1 << 16);
        }
        var (strides, requires_grad) = (Call(tensor, "stride"), Get(tensor, "requires_grad"));
        return new { dtype, shape, data = data.ToArray(), strides, requires_grad };
    }

    public static object Lookup(string path) =>
        path == "nn.Module" || Functions(path).Length > 0 || Namespace(path) != null
            ? null : throw new Unsupported($"{path} is missing");

    public static object CallFunction(string path, Argument[] args, Dictionary<string, Argument> kwargs)
    {
        if (path == "nn.Module" && args.Length + kwargs.Count == 0)
        {
            Worker.Announce("new Net()");
            var hidden = BindingFlags.NonPublic | BindingFlags.Instance;  // a program would write a subclass
            return Activator.CreateInstance(Module, hidden, null, ["Net"], null);
        }
        if (path == "jit.save" && args is [var module, { Value: byte[] }])
        {
            var file = Path.GetTempFileName();
            using var cleaner =
                new FileStream(file, FileMode.Open, FileAccess.Read, FileShare.ReadWrite, 1, FileOptions.DeleteOnClose);
            CallFunction(path, [module, new(file)], kwargs);
            Worker.Written = File.ReadAllBytes(file);
            return null;
        }
        var overloads = Functions(path);
        var optimizer = path.StartsWith("optim.") ? overloads.FirstOrDefault()?.ReturnType : null;
        return Run(path, overloads, null, args, kwargs, optimizer, found =>
            $"{Binder.Spell(found.Method.DeclaringType)}.{Binder.Identifier(found.Method.Name)}({found.Source})");
    }

    public static object CallMethod(Argument self, string name, Argument[] args, Dictionary<string, Argument> kwargs)
    {
        var (target, bare) = (self.Value, name.Trim('_'));
        if (name == "__enter__")
        {
            Worker.Announce("");  // `no_grad()` takes effect as it is made
            return null;
        }
        if (name is "__getitem__" or "__setitem__" && Tensor.IsInstanceOfType(target))
        {
            var key = args[0].Value is Argument[] ? args[0] : new(args[..1]);
            var indexer = Tensor.GetProperties().Single(each =>
                each.GetIndexParameters() is [var index] && index.ParameterType == TensorIndex.MakeArrayType());
            return Run(name, [name == "__getitem__" ? indexer.GetMethod : indexer.SetMethod], target,
                [key, .. args[1..]], kwargs, null,
                found => $"{self.Source}[{found.Values[0].Source}]"
                    + (args.Length > 1 ? $" = {found.Values[1].Source}" : ""));
        }
        bool reflected = bare.StartsWith('r');
        if (name.StartsWith("__") && Operators.TryGetValue(reflected ? bare[1..] : bare, out var op))
            return Run(name, Methods(Tensor, $"op_{op.Method}"), null,
                reflected ? [.. args, self] : [self, .. args], kwargs, null,
                found => $"({found.Values[0].Source} {op.Sign} {found.Values[1].Source})");
        name = Spellings.GetValueOrDefault(name, name);
        string Spell(Binding found, string arguments) =>
            string.Format(found.Method.ReturnType == typeof(object) ? "((Tensor){0})" : "{0}",
                $"{self.Source}.{Binder.Identifier(name)}({arguments})");
        if (Methods(target.GetType(), name) is { Length: > 0 } own)
            return Run(name, own, target, args, kwargs, target.GetType(), found => Spell(found, found.Source));
        return Run(name, Extensions(target, name), null, [self, .. args], kwargs, null,
            found => Spell(found, found.Source[self.Source.Length..].TrimStart(',', ' ')));
    }

    static object Run(string name, IEnumerable<MethodInfo> overloads, object target, Argument[] args,
        Dictionary<string, Argument> kwargs, Type optimizer, Func<Binding, string> spell)
    {
        var binder = new Binder(optimizer);
        var binding = binder.Choose(overloads, args, kwargs)
            ?? throw new Unsupported($"no overload of {name} takes these arguments");
        Worker.Announce(spell(binding));
        return binder.Invoke(binding, target);
    }

    public static object GetAttribute(Argument self, string name)
    {
        var target = self.Value;
        if (Methods(target.GetType(), $"get_{name}") is [var getter, ..] && getter.IsSpecialName)
            return Run(name, [getter], target, [], [], null, _ => $"{self.Source}.{name}");
        if (Methods(target.GetType(), name).Length + Extensions(target, name).Length > 0) return Method;
        if (Module.IsInstanceOfType(target) && (bool)Call(target, "has_parameter", name))
            return CallMethod(self, "get_parameter", [new(name)], []);
        throw new Unsupported(
            $"{(Tensor.IsInstanceOfType(target) ? Tensor : target.GetType()).Name}.{name} is missing");
    }

    public static object SetAttribute(Argument self, string name, Argument value)
    {
        var setters = Methods(self.Value.GetType(), $"set_{name}").Where(method => method.IsSpecialName).ToArray();
        if (setters.Length == 0 && Module.IsInstanceOfType(self.Value))
            return CallMethod(self, Module.IsInstanceOfType(value.Value) ? "register_module" : "register_parameter",
                [new(name), value], []);
        if (setters.Length == 0) throw new Unsupported($"{name} cannot be set");
        if (name == "grad" && value.Value != null && !Tensor.IsInstanceOfType(value.Value))
            throw new InvalidCastException("the compiler refuses this type");
        return Run(name, setters, self.Value, [value], [], null, found => $"{self.Source}.{name} = {found.Source}");
    }

    public static object Memory(Argument tensor)
    {
        Worker.Announce($"Address({tensor.Source})");
        if ((long)Call(tensor.Value, "numel") == 0 || (bool)Get(tensor.Value, "is_sparse")) return null;
        // The public `storage<T>()` copies a tensor whose dtype is not among a few.
        var address = Library.Assembly.GetType("TorchSharp.PInvoke.NativeMethods")
            .GetMethod("THSStorage_data_ptr", BindingFlags.Static | BindingFlags.NonPublic);
        return (long)(nint)address.Invoke(null, [Get(tensor.Value, "Handle")]);
    }

    public static object LiveTensors()
    {
        Worker.Announce("Tensor.TotalCount");
        return Get(Tensor, "TotalCount");
    }

    struct MallocInfo
    {
        public long Arena, Free, Small, Mapped, MappedBytes, Most, SmallBytes, UsedBytes, FreeBytes, Top;
    }

    [DllImport("libc")]
    static extern MallocInfo mallinfo2();

    public static object NativeBytes()
    {
        Worker.Announce("NativeBytes()");
        var info = mallinfo2();
        return info.MappedBytes + info.UsedBytes;
    }

    // What frees native memory is a finalizer, so to hold the collector off is to keep the finalizers' thread busy.
    static readonly ManualResetEventSlim finalizersMayRun = new(true);
    static readonly SemaphoreSlim finalizersHeld = new(0);

    class Obstacle
    {
        ~Obstacle()
        {
            finalizersHeld.Release();
            finalizersMayRun.Wait();
        }
    }

    public static object Collector(string action)
    {
        Worker.Announce(action == "stop" ? "HoldCollector()" : action == "run" ? "Collect()" : "");
        bool held = action == "stop" || (action == "run" && !finalizersMayRun.IsSet);
        finalizersMayRun.Set();
        if (action == "start") return null;
        GC.Collect();
        GC.WaitForPendingFinalizers();
        if (!held) return null;
        finalizersMayRun.Reset();
        new Action(() => _ = new Obstacle())();
        do GC.Collect(); while (!finalizersHeld.Wait(100));
        return null;
    }
}
