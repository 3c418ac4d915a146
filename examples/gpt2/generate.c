/* generate FOLDER COUNT TOKEN...: continues a prompt greedily with what export_gpt2.py wrote, and prints the text and
 * the new tokens. The weights and the KV cache stay on the device: a step moves three integers. */
#include <hloc.h>
#include <stdio.h>
#include <stdlib.h>

enum { VOCABULARY = 50257, MAX_ARRAYS = 1024, MAX_TOKENS = 1024, PIECE_BYTES = 1 << 20 };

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

static FILE *open_in(const char *folder, const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        exit(1);
    }
    return file;
}

static int number(const char *text, long limit)
{
    char *end;
    long value = strtol(text, &end, 10);
    require(*text && !*end && value >= 0 && value < limit, "a count or a token is not a number in range");
    return (int)value;
}

static hloc_model *compile(FILE *file)
{
    static char text[8 << 20];
    size_t length = fread(text, 1, sizeof text, file);
    require(feof(file), "cannot read all of model.hlo");
    fclose(file);
    hloc_model *model;
    check(hloc_compile("model.hlo", text, length, NULL, &model));
    return model;
}

/* A piece at a time, so the host never holds the weights. With no file it writes zeros. */
static hloc_buffer *upload(hloc_device *device, size_t bytes, FILE *file)
{
    static char piece[PIECE_BYTES], zeros[PIECE_BYTES];
    hloc_buffer *buffer;
    check(hloc_buffer_create(device, bytes, &buffer));
    for (size_t done = 0; done < bytes; done += PIECE_BYTES) {
        size_t size = bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES;
        require(!file || fread(piece, 1, size, file) == size, "weights.bin is too short");
        check(hloc_buffer_write(buffer, done, file ? piece : zeros, size));
    }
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
    require(word_count > 3, "usage: generate FOLDER COUNT TOKEN...");
    int prompt_length = word_count - 3, length = prompt_length + number(words[2], MAX_TOKENS);
    FILE *weights = open_in(words[1], "weights.bin"), *vocabulary = open_in(words[1], "vocabulary.bin");
    hloc_model *model = compile(open_in(words[1], "model.hlo"));
    int count = hloc_argument_count(model), result_count = hloc_result_count(model);
    require(count <= MAX_ARRAYS && result_count > 1 && result_count < count, "model.hlo is not from export_gpt2.py");
    const hloc_array *keys = hloc_result(model, 1);
    require(length <= MAX_TOKENS && length <= keys->dims[1], "too many tokens: export with a larger --context");
    int32_t tokens[MAX_TOKENS];
    for (int i = 0; i < prompt_length; i++)
        tokens[i] = number(words[3 + i], VOCABULARY);

    hloc_device *device;
    hloc_executable *step;
    check(hloc_device_open(HLOC_AUTO, 0, &device));
    fprintf(stderr, "running on %s\n", hloc_device_name(device));
    check(hloc_executable_create(model, device, &step));
    /* The results after the first overwrite the cache, which follows the weights, so they need no buffers. */
    hloc_buffer *arguments[MAX_ARRAYS], *results[MAX_ARRAYS] = {upload(device, sizeof(int32_t), NULL)};
    for (int i = 0; i < count; i++)
        arguments[i] = upload(device, hloc_argument(model, i)->bytes, i < keys->donor ? weights : NULL);

    for (int32_t position = 0; position < length; position++) {
        print_token(vocabulary, tokens[position]);
        if (position + 1 == length)
            break;
        check(hloc_buffer_write(arguments[count - 2], 0, &tokens[position], sizeof(int32_t)));
        check(hloc_buffer_write(arguments[count - 1], 0, &position, sizeof position));
        check(hloc_run(step, arguments, count, results, result_count));
        if (position + 1 >= prompt_length)
            check(hloc_buffer_read(results[0], 0, &tokens[position + 1], sizeof(int32_t)));
    }
    for (int i = prompt_length; i < length; i++)
        printf("%s%d", i == prompt_length ? "\n" : " ", tokens[i]);
    printf("\n");

    for (int i = 0; i < count; i++)
        hloc_buffer_free(arguments[i]);
    hloc_buffer_free(results[0]);
    hloc_executable_free(step);
    hloc_device_free(device);
    hloc_model_free(model);
    fclose(weights);
    fclose(vocabulary);
    return 0;
}
