// A tiny tensor library in JavaScript that speaks the protocol of docs/protocol.md:
//
//   torchtwin check --target-command "node examples/worker.mjs" -k 'ops/(abs|round|sign)/float32'
//
// It has a few elementwise functions on float32 and float64, and the faults that come from using `Math` as it is.

import { createInterface } from "node:readline";

const ARRAYS = { float32: Float32Array, float64: Float64Array };
const UNARY = new Map(["abs", "ceil", "cos", "exp", "floor", "log", "round", "sign", "sin", "sqrt", "tanh"].map((name) => [name, Math[name]]));

class Unsupported extends Error {}

const tensors = new Map();
let count = 0;

function keep(tensor) {
  tensors.set(++count, tensor);
  return { $: "tensor", value: count };
}

function known(name) {
  if (!UNARY.has(name)) throw new Unsupported(`${name} is missing`);
  return UNARY.get(name);
}

function apply(name, args, kwargs) {
  if (args.length !== 1 || Object.keys(kwargs).length) throw new Unsupported(`${name} takes one tensor and no options`);
  if (args[0]?.$ !== "tensor") throw new TypeError(`${name} needs a tensor`);
  const input = tensors.get(args[0].value);
  return keep({ ...input, values: input.values.map(known(name)) });
}

const requests = {
  hello: () => ({ protocol: 1, version: "1.0", unobservable: ["strides", "requires_grad"] }),
  reset: () => null,
  lookup: ({ name }) => known(name) && null,
  get: ({ name }) => known(name) && { $: "method" },
  call: ({ name, args, kwargs }) => apply(name, args, kwargs),
  method: ({ object, name, args, kwargs }) => apply(name, [object, ...args], kwargs),
  make({ dtype, shape, data, requires_grad }) {
    if (!ARRAYS[dtype] || requires_grad) throw new Unsupported(`${requires_grad ? "autograd" : dtype} is missing`);
    return keep({ dtype, shape, values: new ARRAYS[dtype](Uint8Array.from(Buffer.from(data, "base64")).buffer) });
  },
  read({ object }) {
    const { dtype, shape, values } = tensors.get(object.value);
    return { dtype, shape, data: Buffer.from(values.buffer).toString("base64") };
  },
};

function answer(message) {
  message.release?.forEach((number) => tensors.delete(number));
  try {
    if (!Object.hasOwn(requests, message.request)) throw new Unsupported(`${message.request} is missing`);
    return { value: requests[message.request](message) };
  } catch (error) {
    return error instanceof Unsupported ? { unsupported: error.message } : { error: { type: error.name, message: error.message } };
  }
}

for await (const line of createInterface({ input: process.stdin })) console.log(JSON.stringify(answer(JSON.parse(line))));
