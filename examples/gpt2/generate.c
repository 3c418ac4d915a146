/* generate FOLDER COUNT TOKEN...: continues a prompt greedily with what export_gpt2.py wrote, and prints the text and
 * the new tokens. The weights and the KV cache stay on the device: a step moves three integers. */
#define _POSIX_C_SOURCE 200809L
#include <hloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { VOCABULARY = 50257, MAX_ARRAYS = 1024, MAX_TOKENS = 1024 };

static void require(int holds, const char *message)
{
    if (!holds) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static void check(hloc_error *error)
{
    require(!error, hloc_error_message(error));
}

static int number(const char *text, long limit)
{
    char *end;
    long value = strtol(text, &end, 10);
    require(*text && !*end && value >= 0 && value < limit, "a count or a token is not a number in range");
    return (int)value;
}

static hloc_buffer *zeros(hloc_device *device, size_t bytes)
{
    hloc_buffer *buffer;
    void *data = calloc(1, bytes);
    check(hloc_buffer_create(device, bytes, &buffer));
    check(hloc_buffer_write(buffer, 0, data, bytes));
    free(data);
    return buffer;
}

static void print_token(FILE *vocabulary, int32_t token)
{
    rewind(vocabulary);
    while (token--)
        fseek(vocabulary, getc(vocabulary), SEEK_CUR);
    for (int length = getc(vocabulary); length > 0; length--)
        putchar(getc(vocabulary));
    fflush(stdout);
}

int main(int word_count, char **words)
{
    require(word_count > 3 && chdir(words[1]) == 0, "usage: generate FOLDER COUNT TOKEN...");
    static char text[8 << 20];
    FILE *module = fopen("model.hlo", "rb"), *vocabulary = fopen("vocabulary.bin", "rb");
    require(module && vocabulary, "the folder is not from export_gpt2.py");
    hloc_model *model;
    check(hloc_compile("model.hlo", text, fread(text, 1, sizeof text, module), NULL, &model));
    int count = hloc_argument_count(model), cache = hloc_find_argument(model, "cache.0.0");
    int token = hloc_find_argument(model, "token"), position = hloc_find_argument(model, "position");
    int next = hloc_find_result(model, "next_token");
    require(count <= MAX_ARRAYS && (cache | token | position | next) >= 0, "the model is not from export_gpt2.py");

    int prompt_length = word_count - 3, length = prompt_length + number(words[2], MAX_TOKENS);
    require(length <= MAX_TOKENS && length <= hloc_argument(model, cache)->dims[1], "export with a larger --context");
    int32_t tokens[MAX_TOKENS];
    for (int i = 0; i < prompt_length; i++)
        tokens[i] = number(words[3 + i], VOCABULARY);

    hloc_device *device;
    hloc_executable *step;
    check(hloc_device_open(HLOC_AUTO, 0, &device));
    fprintf(stderr, "running on %s\n", hloc_device_name(device));
    check(hloc_executable_create(model, device, &step));
    /* The weights come before the cache. The other results overwrite the cache, so they need no buffers. */
    hloc_buffer *arguments[MAX_ARRAYS] = {0}, *results[MAX_ARRAYS] = {0};
    for (int i = 0; i < cache; i++)
        check(hloc_buffer_create(device, hloc_argument(model, i)->bytes, &arguments[i]));
    check(hloc_arguments_load(model, (const char *[]){"model.safetensors"}, 1, arguments, count));
    for (int i = cache; i < count; i++)
        arguments[i] = zeros(device, hloc_argument(model, i)->bytes);
    results[next] = zeros(device, sizeof(int32_t));

    for (int32_t at = 0; print_token(vocabulary, tokens[at]), at + 1 < length; at++) {
        check(hloc_buffer_write(arguments[token], 0, &tokens[at], sizeof(int32_t)));
        check(hloc_buffer_write(arguments[position], 0, &at, sizeof at));
        check(hloc_run(step, arguments, count, results, hloc_result_count(model)));
        if (at + 1 >= prompt_length)
            check(hloc_buffer_read(results[next], 0, &tokens[at + 1], sizeof(int32_t)));
    }
    for (int i = prompt_length; i < length; i++)
        printf("%s%d", i == prompt_length ? "\n" : " ", tokens[i]);
    printf("\n");

    for (int i = 0; i < count; i++)
        hloc_buffer_free(arguments[i]);
    hloc_buffer_free(results[next]);
    hloc_executable_free(step);
    hloc_device_free(device);
    hloc_model_free(model);
    fclose(module);
    fclose(vocabulary);
    return 0;
}
